"""TPC-C's nine tables, and the three that the CH-benCHmark adds."""


def address(prefix: str) -> str:
    columns = ["street_1 varchar(20)", "street_2 varchar(20)", "city varchar(20)", "state char(2)", "zip char(9)"]
    return ", ".join(f"{prefix}_{column}" for column in columns)


# The types are TPC-C's, and TPC-H's for the last three tables. Fixed text is char(n), and variable text varchar(n).
TABLES = {
    "warehouse": f"w_id int, w_name varchar(10), {address('w')}, w_tax numeric(4,4), w_ytd numeric(12,2)",
    "district": f"""d_id int, d_w_id int, d_name varchar(10), {address("d")}, d_tax numeric(4,4), d_ytd numeric(12,2),
        d_next_o_id int""",
    "customer": f"""c_id int, c_d_id int, c_w_id int, c_first varchar(16), c_middle char(2), c_last varchar(16),
        {address("c")}, c_phone char(16), c_since timestamp, c_credit char(2), c_credit_lim numeric(12,2),
        c_discount numeric(4,4), c_balance numeric(12,2), c_ytd_payment numeric(12,2), c_payment_cnt int,
        c_delivery_cnt int, c_data varchar(500)""",
    "history": """h_c_id int, h_c_d_id int, h_c_w_id int, h_d_id int, h_w_id int, h_date timestamp,
        h_amount numeric(6,2), h_data varchar(24)""",
    "new_order": "no_o_id int, no_d_id int, no_w_id int",
    "orders": """o_id int, o_d_id int, o_w_id int, o_c_id int, o_entry_d timestamp, o_carrier_id int, o_ol_cnt int,
        o_all_local int""",
    "order_line": """ol_o_id int, ol_d_id int, ol_w_id int, ol_number int, ol_i_id int, ol_supply_w_id int,
        ol_delivery_d timestamp, ol_quantity int, ol_amount numeric(6,2), ol_dist_info char(24)""",
    "item": "i_id int, i_im_id int, i_name varchar(24), i_price numeric(5,2), i_data varchar(50)",
    "stock": f"""s_i_id int, s_w_id int, s_quantity int, {", ".join(f"s_dist_{d:02} char(24)" for d in range(1, 11))},
        s_ytd int, s_order_cnt int, s_remote_cnt int, s_data varchar(50)""",
    "supplier": """su_suppkey int, su_name char(25), su_address varchar(40), su_nationkey int, su_phone char(15),
        su_acctbal numeric(15,2), su_comment varchar(101)""",
    "nation": "n_nationkey int, n_name char(25), n_regionkey int, n_comment varchar(152)",
    "region": "r_regionkey int, r_name char(25), r_comment varchar(152)",
}
KEYS = {
    "warehouse": "w_id",
    "district": "d_w_id, d_id",
    "customer": "c_w_id, c_d_id, c_id",
    "new_order": "no_w_id, no_d_id, no_o_id",
    "orders": "o_w_id, o_d_id, o_id",
    "order_line": "ol_w_id, ol_d_id, ol_o_id, ol_number",
    "item": "i_id",
    "stock": "s_w_id, s_i_id",
    "supplier": "su_suppkey",
    "nation": "n_nationkey",
    "region": "r_regionkey",
}
INDEXES = ["customer (c_w_id, c_d_id, c_last, c_first)", "orders (o_w_id, o_d_id, o_c_id, o_id)"]

ITEMS = 100_000
SUPPLIERS = 10_000
DISTRICTS = 10  # Of a warehouse.
CUSTOMERS = 3000  # Of a district, each with one order at the start.
DELIVERED = 2100  # Of those orders.
