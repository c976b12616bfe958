"""Superset adds the SQL port as a database, and draws a chart.

Superset is too large to install for every run, so this is no suite of ./dev test. See docs/sql.md for how to run it.
"""

import json
import os
import shutil
import subprocess
import uuid

from playwright.sync_api import expect, sync_playwright

import servers
from clients import url_of
from harness import TABLE, TIMEOUT_S, TOKENS

ORDERS = [{"id": n, "status": "paid" if n % 3 else "new", "at": f"2024-03-0{1 + n % 4}T12:00:00Z"} for n in range(12)]


def test_superset_draws_a_chart(meltrun, tmp_path):
    meltrun.ingest(ORDERS, "--key", "id", "--schema", "at timestamptz")
    superset, (port,), password = os.environ["MELTRUN_SUPERSET"], servers.free_ports(1), uuid.uuid4().hex
    (tmp_path / "superset_config.py").write_text(f"SECRET_KEY = '{uuid.uuid4().hex}'\nWTF_CSRF_ENABLED = False\n")
    variables = {"SUPERSET_HOME": str(tmp_path), "SUPERSET_CONFIG_PATH": str(tmp_path / "superset_config.py")}
    variables["SCARF_ANALYTICS"] = "false"
    admin = f"fab create-admin --username a --firstname a --lastname a --email a@localhost --password {password}"
    for command in ("db upgrade", admin, "init"):
        subprocess.run([superset, *command.split()], env=os.environ | variables, check=True, timeout=5 * TIMEOUT_S)
    start = [superset, "run", "--host", servers.HOST, "--port", port, "--with-threads"]
    (tmp_path / "superset").mkdir()
    with (
        meltrun.serving(env=TOKENS) as site,
        servers.serving(tmp_path / "superset", start, lambda: servers.connect(port), **variables),
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(
            executable_path=shutil.which(os.environ.get("MELTRUN_CHROMIUM", "chromium"))
        )
        page = browser.new_page(base_url=f"http://{servers.HOST}:{port}")
        page.route(lambda url: not url.startswith(f"http://{servers.HOST}:{port}/"), lambda route: route.abort())
        page.request.post("/login/", form={"username": "a", "password": password})

        def api(path, **body):
            response = page.request.fetch(f"/api/v1/{path}", method="POST" if body else "GET", data=body or None)
            assert response.ok, response.text()
            return response.json()

        address = url_of(site, password=TOKENS["MELTRUN_READ_TOKEN"])
        database = api("database/", database_name="meltrun", sqlalchemy_uri=address)["id"]
        assert "shop" in api(f"database/{database}/schemas/")["result"]
        assert [one["value"] for one in api(f"database/{database}/tables/?q=(schema_name:shop)")["result"]] == [
            "orders"
        ]
        table = api(f"database/{database}/table_metadata/?schema=shop&name=orders")
        assert table["primaryKey"]["column_names"] == ["id"]
        query = f"select count(*) as n from {TABLE}"
        assert api("sqllab/execute/", database_id=database, schema="shop", sql=query)["data"] == [{"n": 12}]

        dataset = api("dataset/", database=database, schema="shop", table_name="orders")["id"]
        days = {"clause": "WHERE", "expressionType": "SIMPLE", "subject": "at", "operator": "TEMPORAL_RANGE"}
        chart = {"viz_type": "echarts_timeseries_bar", "x_axis": "at", "time_grain_sqla": "P1D", "metrics": ["count"]}
        chart |= {"groupby": ["status"], "adhoc_filters": [days | {"comparator": "2024-03-02 : 2024-03-04"}]}
        source = {"datasource_id": dataset, "datasource_type": "table"}
        number = api("chart/", slice_name="Orders", viz_type=chart["viz_type"], params=json.dumps(chart), **source)[
            "id"
        ]
        with page.expect_response("**/api/v1/chart/data*", timeout=1000 * TIMEOUT_S) as answer:
            page.goto(f"/explore/?slice_id={number}", timeout=1000 * TIMEOUT_S)
        assert answer.value.ok, answer.value.text()
        assert [(row["new"], row["paid"]) for row in answer.value.json()["result"][0]["data"]] == [(1, 2), (1, 2)]
        expect(page.locator(".chart-container canvas")).to_be_visible(timeout=1000 * TIMEOUT_S)
        page.wait_for_timeout(2000)  # The bars grow.
        page.screenshot(path=tmp_path / "chart.png")
