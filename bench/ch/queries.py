"""The 22 queries, in SQL that PostgreSQL, DuckDB and Spark all take.

Every order is total, so that answers can be compared row by row. Long answers are cut where TPC-H cuts its own, and
that of Q16 too, so that printing them is not what is measured. Constants and dates are chosen to leave none empty.
"""

import math
from typing import Any

from bench.peers import Rows, plain

ORDER_OF_LINE = "o_w_id = ol_w_id AND o_d_id = ol_d_id AND o_id = ol_o_id"
CUSTOMER_OF_ORDER = "c_w_id = o_w_id AND c_d_id = o_d_id AND c_id = o_c_id"
STOCK_OF_LINE = "s_w_id = ol_supply_w_id AND s_i_id = ol_i_id"
HOME_STOCK_OF_LINE = "s_w_id = ol_w_id AND s_i_id = ol_i_id"
SUPPLIER = "mod(s_w_id * s_i_id, 10000)"
SUPPLIER_AND_NATION = f"su_suppkey = {SUPPLIER} AND n_nationkey = su_nationkey"
CUSTOMERS_NATION = "ascii(substr(c_state, 1, 1))"
YEAR = "CAST(extract(YEAR FROM o_entry_d) AS int)"
PHONE_CODES = "substr(c_phone, 1, 1) IN ('1', '2', '3', '4', '5', '6', '7')"
EUROPEAN = f"{SUPPLIER_AND_NATION} AND r_regionkey = n_regionkey AND r_name LIKE 'Europ%'"
GERMAN_STOCK = f"stock, supplier, nation WHERE {SUPPLIER_AND_NATION} AND n_name = 'Germany'"
# The first orders are from 2020 to 2024, and the transactions go by the clock. So a range takes in nearly every row.
EARLY, MIDWAY, LATELY, LATE = "'2020-01-02'", "'2021-07-01'", "'2025-01-01'", "'2100-01-01'"


def discounted(ending: str, warehouses: str) -> str:
    return f"""(i_id = ol_i_id AND i_data LIKE '%{ending}' AND ol_quantity BETWEEN 1 AND 10
        AND i_price BETWEEN 1 AND 400000 AND ol_w_id IN ({warehouses}))"""


QUERIES = {
    "Q1": f"""
        SELECT ol_number, sum(ol_quantity), sum(ol_amount), avg(ol_quantity), avg(ol_amount), count(*)
        FROM order_line WHERE ol_delivery_d > {EARLY}
        GROUP BY ol_number ORDER BY ol_number""",
    "Q2": f"""
        SELECT su_suppkey, su_name, n_name, i_id, i_name, su_address, su_phone, su_comment
        FROM item, supplier, stock, nation, region,
            (SELECT s_i_id AS item_id, min(s_quantity) AS least_quantity
             FROM stock, supplier, nation, region WHERE {EUROPEAN} GROUP BY s_i_id) scarcest
        WHERE i_id = s_i_id AND {EUROPEAN} AND i_data LIKE '%b' AND i_id = item_id AND s_quantity = least_quantity
        ORDER BY n_name, su_name, i_id LIMIT 100""",
    "Q3": f"""
        SELECT ol_o_id, ol_w_id, ol_d_id, sum(ol_amount) AS revenue, o_entry_d
        FROM customer, new_order, orders, order_line
        WHERE c_state LIKE 'A%' AND {CUSTOMER_OF_ORDER} AND no_w_id = o_w_id AND no_d_id = o_d_id AND no_o_id = o_id
            AND {ORDER_OF_LINE} AND o_entry_d > {EARLY}
        GROUP BY ol_o_id, ol_w_id, ol_d_id, o_entry_d
        ORDER BY revenue DESC, o_entry_d, ol_w_id, ol_d_id, ol_o_id LIMIT 10""",
    "Q4": f"""
        SELECT o_ol_cnt, count(*) FROM orders
        WHERE o_entry_d >= {EARLY} AND o_entry_d < {LATE}
            AND EXISTS (SELECT 1 FROM order_line WHERE {ORDER_OF_LINE} AND ol_delivery_d >= o_entry_d)
        GROUP BY o_ol_cnt ORDER BY o_ol_cnt""",
    "Q5": f"""
        SELECT n_name, sum(ol_amount) AS revenue
        FROM customer, orders, order_line, stock, supplier, nation, region
        WHERE {CUSTOMER_OF_ORDER} AND {ORDER_OF_LINE} AND {HOME_STOCK_OF_LINE} AND {SUPPLIER_AND_NATION}
            AND su_nationkey = {CUSTOMERS_NATION} AND r_regionkey = n_regionkey AND r_name = 'Europe'
            AND o_entry_d >= {EARLY}
        GROUP BY n_name ORDER BY revenue DESC, n_name""",
    "Q6": f"""
        SELECT sum(ol_amount) FROM order_line
        WHERE ol_delivery_d >= {EARLY} AND ol_delivery_d < {LATE} AND ol_quantity BETWEEN 1 AND 100000""",
    "Q7": f"""
        SELECT su_nationkey, substr(c_state, 1, 1), {YEAR}, sum(ol_amount)
        FROM supplier, stock, order_line, orders, customer, nation seller, nation buyer
        WHERE {STOCK_OF_LINE} AND su_suppkey = {SUPPLIER} AND {ORDER_OF_LINE} AND {CUSTOMER_OF_ORDER}
            AND seller.n_nationkey = su_nationkey AND buyer.n_nationkey = {CUSTOMERS_NATION}
            AND (seller.n_name = 'Germany' AND buyer.n_name = 'Cambodia'
                OR seller.n_name = 'Cambodia' AND buyer.n_name = 'Germany')
            AND ol_delivery_d BETWEEN {EARLY} AND {LATE}
        GROUP BY 1, 2, 3 ORDER BY 1, 2, 3""",
    "Q8": f"""
        SELECT {YEAR}, sum(CASE WHEN seller.n_name = 'Germany' THEN ol_amount ELSE 0 END) / nullif(sum(ol_amount), 0)
        FROM item, stock, supplier, order_line, orders, customer, nation buyer, nation seller, region
        WHERE i_id = s_i_id AND i_id = ol_i_id AND {STOCK_OF_LINE} AND su_suppkey = {SUPPLIER} AND {ORDER_OF_LINE}
            AND {CUSTOMER_OF_ORDER} AND buyer.n_nationkey = {CUSTOMERS_NATION} AND r_regionkey = buyer.n_regionkey
            AND seller.n_nationkey = su_nationkey AND r_name = 'Europe' AND ol_i_id < 50000 AND i_data LIKE '%b'
            AND o_entry_d BETWEEN {EARLY} AND {LATE}
        GROUP BY 1 ORDER BY 1""",
    "Q9": f"""
        SELECT n_name, {YEAR}, sum(ol_amount)
        FROM item, stock, supplier, order_line, orders, nation
        WHERE {STOCK_OF_LINE} AND {SUPPLIER_AND_NATION} AND {ORDER_OF_LINE} AND i_id = ol_i_id AND i_data LIKE '%BB'
        GROUP BY 1, 2 ORDER BY 1, 2 DESC""",
    "Q10": f"""
        SELECT c_id, c_last, sum(ol_amount) AS revenue, c_city, c_phone, n_name
        FROM customer, orders, order_line, nation
        WHERE {CUSTOMER_OF_ORDER} AND {ORDER_OF_LINE} AND n_nationkey = {CUSTOMERS_NATION}
            AND o_entry_d >= {EARLY} AND o_entry_d <= ol_delivery_d
        GROUP BY c_id, c_last, c_city, c_phone, n_name ORDER BY revenue DESC, c_phone LIMIT 20""",
    "Q11": f"""
        SELECT s_i_id, sum(s_order_cnt) AS ordered FROM {GERMAN_STOCK}
        GROUP BY s_i_id HAVING sum(s_order_cnt) > (SELECT sum(s_order_cnt) * 0.001 FROM {GERMAN_STOCK})
        ORDER BY ordered DESC, s_i_id""",
    "Q12": f"""
        SELECT o_ol_cnt, sum(CASE WHEN o_carrier_id IN (1, 2) THEN 1 ELSE 0 END) AS urgent,
            sum(CASE WHEN o_carrier_id NOT IN (1, 2) THEN 1 ELSE 0 END) AS ordinary
        FROM orders, order_line WHERE {ORDER_OF_LINE} AND o_entry_d <= ol_delivery_d AND ol_delivery_d < {LATE}
        GROUP BY o_ol_cnt ORDER BY o_ol_cnt""",
    "Q13": f"""
        SELECT placed, count(*) AS customers
        FROM (SELECT c_id, count(o_id) AS placed
              FROM customer LEFT JOIN orders ON {CUSTOMER_OF_ORDER} AND o_carrier_id > 8 GROUP BY c_id) counted
        GROUP BY placed ORDER BY customers DESC, placed DESC""",
    "Q14": f"""
        SELECT 100.00 * sum(CASE WHEN i_data LIKE 'PR%' THEN ol_amount ELSE 0 END) / (1 + sum(ol_amount)) AS promoted
        FROM order_line, item WHERE i_id = ol_i_id AND ol_delivery_d >= {EARLY} AND ol_delivery_d < {LATE}""",
    "Q15": f"""
        WITH revenues AS (
            SELECT {SUPPLIER} AS supplier_key, sum(ol_amount) AS revenue
            FROM order_line, stock WHERE {STOCK_OF_LINE} AND ol_delivery_d >= {EARLY} GROUP BY 1)
        SELECT su_suppkey, su_name, su_address, su_phone, revenue FROM supplier, revenues
        WHERE su_suppkey = supplier_key AND revenue = (SELECT max(revenue) FROM revenues)
        ORDER BY su_suppkey""",
    "Q16": f"""
        SELECT i_name, substr(i_data, 1, 3), i_price, count(DISTINCT {SUPPLIER})
        FROM stock, item
        WHERE i_id = s_i_id AND i_data NOT LIKE 'zz%'
            AND {SUPPLIER} NOT IN (SELECT su_suppkey FROM supplier WHERE su_comment LIKE '%bad%')
        GROUP BY 1, 2, 3 ORDER BY 4 DESC, 1, 2, 3 LIMIT 100""",
    "Q17": """
        SELECT sum(ol_amount) / 2.0
        FROM order_line,
            (SELECT i_id, avg(ol_quantity) AS usual FROM item, order_line
             WHERE i_id = ol_i_id AND i_data LIKE '%b' GROUP BY i_id) averages
        WHERE i_id = ol_i_id AND ol_quantity < usual""",
    "Q18": f"""
        SELECT c_last, c_id, o_id, o_entry_d, o_ol_cnt, sum(ol_amount) AS amount
        FROM customer, orders, order_line WHERE {CUSTOMER_OF_ORDER} AND {ORDER_OF_LINE}
        GROUP BY o_id, o_w_id, o_d_id, c_id, c_last, o_entry_d, o_ol_cnt HAVING sum(ol_amount) > 200
        ORDER BY amount DESC, o_entry_d, o_w_id, o_d_id, o_id LIMIT 100""",
    "Q19": f"""
        SELECT sum(ol_amount) FROM order_line, item
        WHERE {discounted("a", "1, 2, 3")} OR {discounted("b", "1, 2, 4")} OR {discounted("c", "1, 3, 5")}""",
    "Q20": f"""
        SELECT su_name, su_address FROM supplier, nation
        WHERE n_nationkey = su_nationkey AND n_name = 'Germany' AND su_suppkey IN (
            SELECT {SUPPLIER} FROM stock, order_line
            WHERE s_i_id IN (SELECT i_id FROM item WHERE i_data LIKE 'c%') AND ol_i_id = s_i_id
                AND ol_delivery_d > {MIDWAY}
            GROUP BY s_i_id, s_w_id, s_quantity HAVING 2 * s_quantity > sum(ol_quantity))
        ORDER BY su_name""",
    "Q21": f"""
        SELECT su_name, count(*) AS waits
        FROM order_line late, orders, stock, supplier, nation
        WHERE {ORDER_OF_LINE} AND {HOME_STOCK_OF_LINE} AND {SUPPLIER_AND_NATION} AND n_name = 'Germany'
            AND ol_delivery_d > o_entry_d AND NOT EXISTS (
                SELECT 1 FROM order_line other
                WHERE other.ol_w_id = late.ol_w_id AND other.ol_d_id = late.ol_d_id AND other.ol_o_id = late.ol_o_id
                    AND other.ol_delivery_d > late.ol_delivery_d)
        GROUP BY su_name ORDER BY waits DESC, su_name LIMIT 100""",
    # Every customer has an order from the start, so this looks for those without a recent one.
    "Q22": f"""
        SELECT substr(c_state, 1, 1), count(*), sum(c_balance) FROM customer
        WHERE {PHONE_CODES} AND c_balance > (SELECT avg(c_balance) FROM customer WHERE c_balance > 0 AND {PHONE_CODES})
            AND NOT EXISTS (SELECT 1 FROM orders WHERE {CUSTOMER_OF_ORDER} AND o_entry_d >= {LATELY})
        GROUP BY 1 ORDER BY 1""",
}


def agree(ours: Any, theirs: Any) -> bool:
    """Averages and quotients are doubles in meltrun, and in others decimals with as few as six places."""
    if isinstance(ours, float) and theirs is not None:
        return math.isclose(ours, float(theirs), abs_tol=1e-6)
    return bool(ours == plain(theirs))


def require_answer(question: str, ours: Rows, theirs: Rows) -> None:
    """Fails unless they are the same, and say something."""
    if not any(value for row in theirs for value in row):
        raise AssertionError(f"{question}: the answer is empty")
    if len(ours) != len(theirs):
        raise AssertionError(f"{question}: the answers have {len(ours)} and {len(theirs)} rows")
    for own, other in zip(ours, theirs, strict=True):
        if not all(agree(a, b) for a, b in zip(own, other, strict=True)):
            raise AssertionError(f"{question}: the answers differ: {own} and {other}")
