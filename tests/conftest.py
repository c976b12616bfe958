# It needs the environment's C++ runtime, so it must load before a wheel brings in the system's older one.
import sqlite3  # noqa: F401

import pytest

from harness import Meltrun


@pytest.fixture
def meltrun(tmp_path):
    return Meltrun(tmp_path)


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    from peers import Spark

    engine = Spark(tmp_path_factory.mktemp("spark"))
    yield engine
    engine.session.stop()
