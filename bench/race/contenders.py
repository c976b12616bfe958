"""Each is a context that starts a writer, which follows the track's topic until the context ends."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import brokers
import clusters
import servers
from bench.measure import BINARIES, LASTING_COMPILERS, TIMEOUT_S
from bench.race.track import FORMAT_VERSION, TABLE_PROPERTIES, Track
from bench.race.workloads import DEFAULTS, NAMESPACE
from bench.report import Figures

HERE = Path(__file__).parent
# By default a Java consumer fetches as soon as there is a byte, which costs it CPU time. meltrun waits for as much.
LARGE_FETCHES = {"fetch.min.bytes": 2 << 20, "max.poll.records": 5000}
JAVA_OPTIONS = f"{LASTING_COMPILERS} -Djava.net.preferIPv4Stack=true"
NO_METADATA = {"AWS_EC2_METADATA_DISABLED": "true"}


@dataclass(frozen=True)
class Writer:
    processes: list[int]
    settings: Figures
    is_running: Callable[[], bool]


def rivals() -> Path:
    return Path(os.environ["MELTRUN_RIVALS"])


def jars(folder: Path, *prefixes: str) -> list[str]:
    return [str(jar) for prefix in prefixes for jar in sorted(folder.glob(f"{prefix}*.jar"))]


def shared_jars(*more: str) -> list[str]:
    return jars(Path(os.environ["MELTRUN_JARS"]), "iceberg-aws-bundle", "postgresql", *more)


def versions() -> Figures:
    version = subprocess.check_output([BINARIES / "meltrun", "--version"], text=True, timeout=TIMEOUT_S)
    java = subprocess.check_output(["java", "--version"], text=True, timeout=TIMEOUT_S)
    found = jars(rivals() / "pyflink/lib", "flink-dist") + jars(rivals() / "flink", "")
    found += jars(rivals() / "spark", "spark-sql") + shared_jars("iceberg-spark")
    found += jars(rivals() / "connect", "iceberg-kafka-connect-[0-9]")
    found += jars(Path(os.environ["MELTRUN_JARS"], "kafka"), "kafka_", "connect-runtime")
    return {"meltrun": version.strip(), "java": java.splitlines()[0], "jars": [Path(jar).stem for jar in found]}


def prefixed(prefix: str, settings: Figures) -> Figures:
    return {prefix + name: value for name, value in settings.items()}


@contextmanager
def one_process(track: Track, command: list[Any], settings: Figures, **variables: str) -> Iterator[Writer]:
    with servers.serving(track.folder, command, lambda: None, group=True, **NO_METADATA | variables) as process:
        yield Writer([process.pid], settings, lambda: process.poll() is None)


def meltrun_command(track: Track, *arguments: str) -> list[str]:
    variables = [f"{name}={value}" for name, value in track.environment.items()]
    return ["env", "-i", *variables, str(BINARIES / "meltrun"), "--catalog-name", track.name, *arguments]


def meltrun_with(track: Track, *settings: str) -> AbstractContextManager[Writer]:
    workload = track.workload
    table = "{table}" if workload.table_count > 1 else workload.tables[0]
    options = [f"--table={NAMESPACE}.{table}", "--follow", *settings]
    options += ["--key=id" if workload.upsert else "--write-mode=append", f"--format-version={FORMAT_VERSION}"]
    options += [f"--property={name}={value}" for name, value in TABLE_PROPERTIES.items()]
    command = meltrun_command(track, "ingest", track.kafka.url(track.name), *options)
    return one_process(track, command, {"options": options})


def meltrun(track: Track) -> AbstractContextManager[Writer]:
    """It commits as often as the peers, and like them does not optimize meanwhile."""
    return meltrun_with(track, f"--freshness={track.workload.interval_s}s", "--property=self-optimizing.enabled=false")


def flink_statements(track: Track) -> list[str]:
    """The plain JSON format, which passes over all but the members named here, is faster than debezium-json."""

    def options(settings: Figures) -> str:
        return ", ".join(f"'{name}' = '{value}'" for name, value in settings.items())

    workload = track.workload
    source = {"connector": "kafka", "topic": track.name, "format": "json", "scan.startup.mode": "earliest-offset"}
    source |= prefixed("properties.", {"bootstrap.servers": track.kafka.address, "group.id": track.name})
    source |= prefixed("properties.", LARGE_FETCHES)
    columns = f"`after` ROW<{workload.row_type}>"
    if workload.table_count > 1:
        return [f"CREATE TABLE events ({columns}, `source` ROW<`table` STRING>) WITH ({options(source)})"]
    hint = options({"upsert-enabled": str(workload.upsert).lower()})
    return [
        f"CREATE TABLE events ({columns}) WITH ({options(source)})",
        f"CREATE CATALOG {track.name} WITH ({options({'type': 'iceberg', **track.catalog_properties})})",
        f"INSERT INTO {track.name}.{NAMESPACE}.{workload.tables[0]} /*+ OPTIONS({hint}) */ "
        f"SELECT {', '.join(f'`after`.{name}' for name in workload.columns)} FROM events",
    ]


def flink_job(folder: Path, class_path: list[str]) -> Path:
    def run(*command: str | Path) -> None:
        subprocess.run(command, cwd=folder, check=True, stdout=sys.stderr, timeout=TIMEOUT_S)

    run("javac", "-proc:none", "-cp", ":".join(class_path), "-d", "classes", HERE / "FlinkJob.java")
    run("jar", "--create", "--file=job.jar", "--main-class=FlinkJob", "-C", "classes", ".")
    return folder / "job.jar"


@contextmanager
def flink(track: Track) -> Iterator[Writer]:
    """A job manager and a task manager. The client that submits the job ends, and is not charged."""
    workload, home = track.workload, rivals() / "pyflink"
    settings = {
        "jobmanager.memory.process.size": "1600m",
        "taskmanager.memory.process.size": "1728m",
        "parallelism.default": 1,  # One keeps up, and two take more CPU time and requests.
        "pipeline.object-reuse": "true",
        "execution.checkpointing.interval": f"{workload.interval_s}s",
        "heartbeat.interval": "10s",
        "restart-strategy.type": "none",
    }
    if workload.table_count > 1:  # Each table has two Parquet writers open.
        settings |= {"taskmanager.memory.process.size": "4g", "taskmanager.memory.managed.size": "0"}
        # A checkpoint takes longer than the interval, and without a pause the next leaves no time for records.
        settings["execution.checkpointing.min-pause"] = f"{workload.interval_s}s"
    checkpoints = {"execution.checkpointing.dir": (track.folder / "checkpoints").as_uri()}
    class_path = jars(rivals() / "flink", "") + shared_jars() + jars(rivals() / "connect", "hadoop", "commons-logging")
    job = flink_job(track.folder, [*class_path, f"{home}/lib/*"])
    cluster = clusters.Flink(track.folder, {}, JAVA_OPTIONS)
    with cluster.running:
        cluster.start_master(home, settings | checkpoints, HADOOP_CLASSPATH=":".join(class_path), **NO_METADATA)
        cluster.add_worker()
        catalog = ",".join(f"{name}={value}" for name, value in track.catalog_properties.items())
        submit: list[Any] = [home / "bin/flink", "run", "--detached", f"-Drest.port={cluster.page}", job]
        submit += [track.name, catalog, f"{NAMESPACE}.{workload.tables[0]}", *flink_statements(track)]
        environment = os.environ | cluster.variables
        subprocess.run(submit, env=environment, check=True, stdout=sys.stderr, timeout=TIMEOUT_S)
        yield Writer(cluster.processes(), settings | LARGE_FETCHES | {"java": JAVA_OPTIONS}, cluster.is_in_use)


def spark_settings(memory: str, *more_jars: str) -> dict[str, str]:
    """One JVM is driver and executor, which is the cheapest way to run on one machine."""
    return {
        "spark.master": "local[*]",
        "spark.driver.memory": memory,
        "spark.driver.host": servers.HOST,
        "spark.driver.extraClassPath": ":".join([*shared_jars("iceberg-spark"), *more_jars]),
        "spark.driver.extraJavaOptions": JAVA_OPTIONS,
        "spark.log.level": "ERROR",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        "spark.sql.shuffle.partitions": str(len(os.sched_getaffinity(0))),
    }


def spark_catalog(track: Track) -> Figures:
    name = f"spark.sql.catalog.{track.name}"
    return {name: "org.apache.iceberg.spark.SparkCatalog", **prefixed(f"{name}.", track.catalog_properties)}


def spark(track: Track) -> AbstractContextManager[Writer]:
    workload = track.workload
    settings = spark_settings("2g" if workload.upsert else "1g", *jars(rivals() / "spark", ""))
    if workload.table_count > 1:  # The tables are small, and several are merged at once.
        settings["spark.sql.shuffle.partitions"] = "1"
    everything = settings | spark_catalog(track) | {"spark.local.dir": track.folder}
    job = {
        "source": {"kafka.bootstrap.servers": track.kafka.address, "subscribe": track.name},
        "namespace": f"{track.name}.{NAMESPACE}",
        "row_type": workload.row_type,
        "tables": workload.tables,
        "upsert": workload.upsert,
        "interval_s": workload.interval_s,
    }
    home = clusters.home_of("pyspark")
    command = [
        home / "bin/spark-submit",
        *(word for pair in everything.items() for word in ("-c", "{}={}".format(*pair))),
    ]
    command += [HERE / "spark_job.py", json.dumps(job)]
    del settings["spark.driver.extraClassPath"]
    variables = {"SPARK_HOME": str(home), "SPARK_LOCAL_IP": servers.HOST, "PYSPARK_PYTHON": sys.executable}
    return one_process(track, command, settings, **variables)


def connect(track: Track) -> AbstractContextManager[Writer]:
    (port,) = servers.free_ports(1)
    worker = {
        "key.converter": "org.apache.kafka.connect.converters.ByteArrayConverter",
        "value.converter": "org.apache.kafka.connect.json.JsonConverter",
        "value.converter.schemas.enable": "false",
        "offset.storage.file.filename": "offsets",
        # A task that gets no records looks for the call to commit only this often.
        "offset.flush.interval.ms": 1000,
        "plugin.discovery": "service_load",
        **prefixed("consumer.", LARGE_FETCHES),
    }
    sink = {
        "connector.class": "org.apache.iceberg.connect.IcebergSinkConnector",
        "tasks.max": 1,  # One keeps up, and two take more CPU time and requests.
        "transforms": "row",
        "transforms.row.type": "org.apache.kafka.connect.transforms.ExtractField$Value",
        "transforms.row.field": "after",
        "iceberg.tables": f"{NAMESPACE}.{track.workload.tables[0]}",
        "iceberg.control.commit.interval-ms": track.workload.interval_s * 1000,
    }
    addresses = {"bootstrap.servers": track.kafka.address, "listeners": f"http://{servers.HOST}:{port}"}
    places = dict.fromkeys(("name", "topics", "iceberg.catalog"), track.name)
    places |= {"iceberg.control.topic": track.kafka.new_topic(), "iceberg.kafka.bootstrap.servers": track.kafka.address}
    places |= prefixed("iceberg.catalog.", track.catalog_properties)
    options = ["-Xms256m", "-Xmx2g", *JAVA_OPTIONS.split()]  # The heap of Kafka's own script.
    class_path = [f"{os.environ['MELTRUN_JARS']}/kafka/*", f"{rivals()}/connect/*", *shared_jars()]
    command = ["java", *options, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", ":".join(class_path)]
    command += ["org.apache.kafka.connect.cli.ConnectStandalone"]
    command += [brokers.write_properties(track.folder / "worker.properties", worker | addresses)]
    command += [brokers.write_properties(track.folder / "sink.properties", sink | places)]
    return one_process(track, command, worker | sink | {"java": " ".join(options)})


STARTERS: dict[str, Callable[[Track], AbstractContextManager[Writer]]] = {
    "meltrun": meltrun,
    DEFAULTS: meltrun_with,
    "flink": flink,
    "spark": spark,
    "connect": connect,
}
