"""The manual's examples run as they are written. Those with a server get the test's own, and do not follow."""

import re
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

from confluent_kafka import TopicPartition

from changes import create
from clients import psql, url_of
from databases import SHOP
from harness import EXECUTABLE, TIMEOUT_S

ROOT = Path(__file__).resolve().parent.parent


def examples(language, *pages):
    return "".join(
        re.findall(rf"```{language}\n *((?:meltrun|mkdir) .*?) *```", "".join(map(Path.read_text, pages)), re.DOTALL)
    )


def blocks(language, page, replaced=None):
    """All of a page's, with the test's own servers in place of the `replaced` ones."""
    text = "".join(re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL))
    for old, new in (replaced or {}).items():
        assert old in text
        text = text.replace(old, str(new))
    return text


def run(meltrun, script):
    environment = {**meltrun.environment, "PATH": f"{EXECUTABLE.parent}:{meltrun.environment['PATH']}"}
    result = subprocess.run(
        ["bash", "-ec", script],
        cwd=meltrun.folder,
        env=environment,
        capture_output=True,
        text=True,
        timeout=TIMEOUT_S,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def run_with_server(meltrun, page, address):
    script = re.sub(r"kafka://[^/ ]+|postgres://\S+", address, examples("bash", ROOT / "docs" / page))
    run(meltrun, script.replace(" --follow", ""))


def test_kafka_examples(meltrun, kafka):
    event = create(id=1) | {"source": {"connector": "postgresql", "schema": "public", "table": "orders"}}
    kafka.produce(kafka.new_topic(name="shop.public.orders"), [event], key={"id": 1})
    run_with_server(meltrun, "kafka.md", f"kafka://{kafka.address}")
    assert meltrun.rows() == meltrun.rows(table="public.orders") == [{"id": 1}]


def test_examples_of_one_topic_of_orders(meltrun, kafka):
    kafka.produce(kafka.new_topic(name="orders"), [{"id": n, "order_id": n} for n in (1, 2)])
    kafka.produce(kafka.new_topic(name="payments"), [{"order_id": 2, "paid": True}])
    with closing(kafka.consumer("flink-orders")) as consumer:
        consumer.commit(offsets=[TopicPartition("orders", 0, 1)], asynchronous=False)
    for page in ("moving.md", "routes.md"):
        run_with_server(meltrun, page, f"kafka://{kafka.address}")
    assert meltrun.rows() == [{"id": 2, "order_id": 2}]
    assert {row["id"]: row["paid"] for row in meltrun.rows(table="shop.wide")} == {1: None, 2: True}


def test_postgres_examples(meltrun, database, postgres):
    database.run(SHOP)
    run_with_server(meltrun, "postgres.md", database.url)
    meltrun.environment["PGPASSWORD"] = postgres.password
    run_with_server(meltrun, "mirrors.md", database.url)
    database.check("orders", "items")


def test_example_of_a_live_read(meltrun):
    output = run(meltrun, blocks("bash", "live.md"))
    assert re.findall(r"count_star\(\)\D+(\d+)", output) == ["2", "1"]
    assert meltrun.rows(table="web.visits") == [{"id": 1}, {"id": 2}]


def test_examples_of_transforms_and_erasing(meltrun):
    shutil.copytree(ROOT / "examples", meltrun.folder / "examples")
    output = run(meltrun, blocks("bash", "transforms.md") + blocks("bash", "privacy.md"))
    assert all(row["cents"] == round(row["total"] * 100) > 1000 for row in meltrun.rows(table="shop.big"))
    assert len(meltrun.rows(table="shop.versions")) > len(
        meltrun.rows("--where=_valid_to is null", table="shop.versions")
    )
    assert "shop.people: erased 1 live row" in output
    assert meltrun.rows(table="shop.people") == []


def test_example_of_a_replay(meltrun):
    assert 'cannot hold "two"' in run(meltrun, blocks("bash", "rejects.md"))
    assert meltrun.rows(table="shop.stock") == [{"id": 1, "quantity": "3"}, {"id": 2, "quantity": "two"}]


def test_example_of_a_variant(meltrun):
    assert re.search(r"seats\D+4", run(meltrun, blocks("bash", "types.md")))


def test_example_of_views(meltrun):
    shutil.copytree(ROOT / "examples", meltrun.folder / "examples")
    assert re.search(r"orders +amount\D+2 ", run(meltrun, blocks("bash", "views.md")))
    assert meltrun.sql("SHOW TABLES") == [{"name": "shop.orders"}, {"name": "shop.paid"}]


def test_examples_of_the_sql_port(meltrun):
    meltrun.ingest([{"status": "paid"}] * 2)
    with meltrun.serving() as site:
        assert re.search(
            r"(?s)shop +\| orders.*paid +\| +2", run(meltrun, blocks("bash", "sql.md", {"5433": site.sql_port}))
        )
        assert "3|t|March 2024" in psql(url_of(site), blocks("sql", "dialect.md"))
        names = {}
        exec(blocks("python", "sql.md", {"5433": site.sql_port}), names)
    assert names["orders"].to_dict("list") == {"status": ["paid", "paid"]}


def test_example_of_the_data_cache(meltrun, minio):
    meltrun.use("sqlite:///catalog.db", minio, MELTRUN_WAREHOUSE=f"s3://{minio.new_bucket()}")
    shutil.copytree(ROOT / "examples", meltrun.folder / "examples")
    output = run(meltrun, "exec 2>&1\n" + blocks("bash", "warehouses.md"))
    first, second, uncached = map(int, re.findall(r'"requests":(\d+)', output))
    assert uncached >= first > second == 1


def test_examples(meltrun):
    shutil.copytree(ROOT / "examples", meltrun.folder / "examples")
    output = run(meltrun, examples("sh", ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))))
    assert re.search(r"paid +2\nplaced +1\nshipped +1\n", output)
    assert meltrun.json("table", "list") == [
        "shop.by_day",
        "shop.copies",
        "shop.events",
        "shop.orders",
        "shop.sales",
        "shop.visits",
    ]
    assert meltrun.sql("SELECT region, spent FROM shop.visits ORDER BY 1") == [
        {"region": "eu", "spent": 1.5},
        {"region": "us", "spent": 20},
    ]
    assert [row["state"] for row in meltrun.rows(table="shop.events")] == ["shipped", "shipped", "placed", "paid"]


def test_configuration_of_routes_and_query_of_tiles(meltrun, kafka):
    click = {"url": "/", "ts": 10**12, "ms": 2, "country": "XX"}
    topic = kafka.topic_of([click | {"user_id": n % 2} for n in range(3)], headers={"type": "click"})
    kafka.produce(topic, [click | {"user_id": 1, "id": 7}], headers={"type": "order"})
    meltrun.configure(blocks("toml", "routes.md", {"kafka://broker:9092/shop.events": kafka.url(topic)}))
    meltrun.run("run", "--once")
    assert [row["id"] for row in meltrun.rows()] == [7]
    tiles = meltrun.run("sql", blocks("sql", "routes.md"), "--format=csv").stdout
    assert tiles.endswith(",/,4,8,2\n")


def test_configuration_of_a_secure_broker(meltrun, kafka):
    source = f"kafka://{kafka.secure_address}/{kafka.topic_of([{'id': 1}])}"
    own = {"SCRAM-SHA-512": "PLAIN", '"meltrun"': f'"{kafka.user}"', "/etc/kafka/ca.pem": kafka.certificate}
    pipeline = f'[[pipeline]]\nname = "secure"\nsource = "{source}"\ntable = "shop.orders"\n'
    meltrun.configure(pipeline + blocks("toml", "kafka.md", own))
    meltrun.environment["KAFKA_PASSWORD"] = kafka.password
    meltrun.run("run", "--once")
    assert meltrun.rows() == [{"id": 1}]


def test_configuration_of_a_service_with_a_group_on_spark(meltrun):
    meltrun.write([{"id": 1}, {"id": 1}], "changes/a.jsonl")
    service = blocks("toml", "service.md", {"s3://lake/warehouse": "warehouse"})
    meltrun.configure(service + blocks("toml", "scaling.md", {"yarn": "local"}))
    meltrun.environment["CATALOG_URL"] = f"sqlite:///{meltrun.folder}/warehouse/catalog.db"
    meltrun.run("run", "--once")
    assert meltrun.rows() == [{"id": 1}]


def test_configuration_for_other_engines_tables(meltrun):
    meltrun.ingest([{"id": n} for n in range(20)], "--commit-rows=1", table="flink.events")
    catalog = f"sqlite:///{meltrun.folder}/warehouse/catalog.db"
    meltrun.configure(blocks("toml", "moving.md", {"https://catalog.example.com": catalog}))
    assert meltrun.json("run", "--once")["tables"][0]["commits"] == 1
