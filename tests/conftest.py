# It needs the environment's C++ runtime, so it must load before a wheel brings in the system's older one.
import sqlite3  # noqa: F401

import pytest

import brokers
import servers
from harness import Meltrun


@pytest.fixture
def meltrun(tmp_path):
    meltrun = Meltrun(tmp_path)
    yield meltrun
    meltrun.kill_services()


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    from peers import Spark

    engine = Spark(tmp_path_factory.mktemp("spark"))
    yield engine
    engine.session.stop()


@pytest.fixture(scope="session")
def deletes(spark, tmp_path_factory):
    return spark.java_object("Deletes", tmp_path_factory.mktemp("classes"))


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    with servers.minio(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture
def bucket(minio):
    return minio.new_bucket()


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    with servers.postgres(tmp_path_factory.mktemp("postgres")) as server:
        yield server


@pytest.fixture
def database(meltrun, postgres):
    from databases import Database

    database = Database(meltrun, postgres.new_database())
    yield database
    meltrun.kill_services()
    database.drop_slots()


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    with brokers.kafka(tmp_path_factory.mktemp("kafka")) as server:
        yield server


@pytest.fixture
def registry():
    with brokers.Registry() as server:
        yield server


@pytest.fixture(scope="session")
def reference_catalog(tmp_path_factory, minio):
    with servers.reference_catalog(tmp_path_factory.mktemp("reference_catalog"), minio) as server:
        yield server


@pytest.fixture(scope="session")
def seaweed(tmp_path_factory):
    with servers.seaweed(tmp_path_factory.mktemp("seaweed")) as server:
        yield server
