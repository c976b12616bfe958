"""The workload of ./dev bench ch, for a few seconds and with one mirror."""

import os
from contextlib import closing
from unittest.mock import patch

from bench.ch.answers import require_mirrored
from bench.ch.conditions import require_consistent
from bench.ch.database import Database
from bench.ch.mirror import Mirror, catch_up
from bench.ch.population import populate
from bench.ch.queries import QUERIES
from bench.ch.transactions import load
from bench.ch.warehouse import Warehouse
from harness import EXECUTABLE, eventually


def test_a_mirror_is_consistent_under_load_and_answers_as_its_source_does(meltrun, postgres, monkeypatch):
    monkeypatch.chdir(meltrun.folder)
    warehouse = Warehouse(EXECUTABLE, meltrun.folder / "ch")
    with (
        patch.dict(os.environ, meltrun.environment, clear=True),
        closing(Database(postgres.new_database())) as database,
    ):
        populate(database, warehouses=1)
        with closing(Mirror(warehouse, database.url, "--freshness", "300ms")) as mirror:
            catch_up(database, [mirror])
            with load(database, warehouses=1, rate=5000):
                # With fewer orders, some queries would find nothing.
                while database.value("count(*) FROM orders") < 31_000:
                    position = mirror.position()
                    eventually(lambda position=position: mirror.position() > position)
                    require_consistent(warehouse)
            catch_up(database, [mirror])
            mirror.stop()
        assert database.value("pg_typeof(n_name)::text FROM nation") == "character"
        assert len(QUERIES) == 22
        require_mirrored(database, [warehouse])  # It fails at an answer that differs from PostgreSQL's, or is empty.
        warehouse.meltrun("pipeline", "drop", "ch.{table}", "--source", database.url)
