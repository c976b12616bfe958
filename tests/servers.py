"""Real servers on loopback. Each function is a context that starts one in a folder, and stops it at the end."""

import json
import os
import re
import signal
import socket
import subprocess
import time
import uuid
from collections import Counter
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from urllib.request import urlopen

import boto3
import psycopg2
from prometheus_client.parser import text_string_to_metric_families

from harness import TIMEOUT_S

HOST = "127.0.0.1"
METHODS = {
    "get_requests": ["GetObject"],
    "put_requests": ["PutObject", "NewMultipartUpload", "PutObjectPart", "CompleteMultipartUpload"],
    "list_requests": ["ListObjectsV2"],
    "delete_requests": ["DeleteObject", "DeleteMultipleObjects"],
}


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


def new_name():
    return f"test{uuid.uuid4().hex[:12]}"


def connect(port):
    socket.create_connection((HOST, port), TIMEOUT_S).close()


@contextmanager
def serving(folder, command, probe, stop=signal.SIGKILL, group=False, **variables):
    """Enters once `probe` no longer raises. With `group`, it leads a process group, which is stopped as a whole."""
    log = folder / "log"
    with log.open("w") as out:
        process = subprocess.Popen(
            map(str, command), cwd=folder, env=os.environ | variables, stdout=out, stderr=out, start_new_session=group
        )
    try:
        deadline = time.monotonic() + TIMEOUT_S
        while True:
            try:
                probe()
                break
            except Exception as error:
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{command} did not start:\n{log.read_text()[-4000:]}") from error
                time.sleep(0.1)
        yield process
    finally:
        if process.returncode is None:
            (os.killpg if group else os.kill)(process.pid, stop)
        process.wait(TIMEOUT_S)


@dataclass
class S3:
    endpoint: str
    access_key = "test-access-key"
    secret_key = "test-secret-key"
    region = "us-east-1"

    def service(self, name):
        session = boto3.Session(self.access_key, self.secret_key, region_name=self.region)
        return session.client(name, endpoint_url=self.endpoint)

    @cached_property
    def client(self):
        return self.service("s3")

    @property
    def properties(self):
        """What Iceberg's Java library and PyIceberg need to reach this store."""
        return {
            "io-impl": "org.apache.iceberg.aws.s3.S3FileIO",
            "client.region": self.region,
            "s3.endpoint": self.endpoint,
            "s3.path-style-access": "true",
            "s3.access-key-id": self.access_key,
            "s3.secret-access-key": self.secret_key,
        }

    def temporary_keys(self, objects):
        """Properties that give access only to the objects that match, like "bucket/folder/*"."""
        allowed = {"Effect": "Allow", "Action": ["s3:*"], "Resource": [f"arn:aws:s3:::{objects}"]}
        policy = json.dumps({"Version": "2012-10-17", "Statement": [allowed]})
        role = {"RoleArn": "arn:aws:iam::0:role/unused", "RoleSessionName": "test"}
        keys = self.service("sts").assume_role(**role, Policy=policy)["Credentials"]
        names = {
            "access-key-id": "AccessKeyId",
            "secret-access-key": "SecretAccessKey",
            "session-token": "SessionToken",
        }
        return {f"s3.{name}": keys[key] for name, key in names.items()}

    def new_bucket(self):
        name = new_name()
        self.client.create_bucket(Bucket=name)
        return name


@dataclass
class Postgres:
    port: int
    user = "tester"
    password = "test-password"

    def url(self, database):
        return f"postgresql://{self.user}:{self.password}@{HOST}:{self.port}/{database}"

    def new_database(self):
        name = new_name()
        with closing(psycopg2.connect(self.url("postgres"), connect_timeout=TIMEOUT_S)) as connection:
            connection.autocommit = True
            connection.cursor().execute(f"CREATE DATABASE {name}")
        return self.url(name)


@dataclass
class RestCatalog:
    uri: str
    warehouse: str


@dataclass
class Seaweed(S3, RestCatalog):
    """The catalog wants its requests signed with the store's keys, for the service s3tables."""


@contextmanager
def minio(folder):
    (port,) = free_ports(1)
    store = S3(f"http://{HOST}:{port}")
    with serving(
        folder,
        ["minio", "server", "--quiet", "--address", f"{HOST}:{port}", "data"],
        lambda: connect(port) or store.client.list_buckets(),
        MINIO_ROOT_USER=store.access_key,
        MINIO_ROOT_PASSWORD=store.secret_key,
        MINIO_BROWSER="off",
        MINIO_PROMETHEUS_AUTH_TYPE="public",
        MINIO_CALLHOME_ENABLE="off",
        MINIO_UPDATE="off",
    ):
        yield store


def requests_seen_by(minio, bucket):
    with urlopen(f"{minio.endpoint}/minio/metrics/v3/bucket/api/{bucket}", timeout=TIMEOUT_S) as response:
        families = list(text_string_to_metric_families(response.read().decode()))
    counts = Counter()
    for sample in (sample for family in families for sample in family.samples):
        if sample.name == "minio_bucket_api_total":
            name = sample.labels["name"].lower()
            method = next((key for key, names in METHODS.items() if name in map(str.lower, names)), name)
            counts[method] += int(sample.value)
    return counts


def postgres_program(name):
    """./dev sets the variable to the folder of the version that MELTRUN_POSTGRES asks for."""
    return os.path.join(os.environ.get("MELTRUN_POSTGRES_BIN", ""), name)


@cache
def postgres_version():
    """The major version."""
    text = subprocess.check_output([postgres_program("postgres"), "--version"], text=True, timeout=TIMEOUT_S)
    return int(re.search(r"\d+", text)[0])


def unprivileged(*command):
    """PostgreSQL and PgBouncer refuse to run as root. The capability lets another user reach root's files."""
    as_user = "setpriv --reuid=65534 --regid=65534 --clear-groups --securebits=+no_setuid_fixup"
    as_user += " --inh-caps=+dac_override --ambient-caps=+dac_override"
    return [*as_user.split(), *command] if os.geteuid() == 0 else [*command]


@contextmanager
def pgbouncer(folder, server, *settings):
    """In transaction mode. It gives each transaction the server session that was used last."""
    pooler = Postgres(free_ports(1)[0])
    (folder / "users").write_text(f'"{server.user}" "{server.password}"\n')
    lines = ["[databases]", f"* = host={HOST} port={server.port}", "[pgbouncer]", f"listen_addr = {HOST}"]
    lines += [f"listen_port = {pooler.port}", "unix_socket_dir =", "auth_type = scram-sha-256", "auth_file = users"]
    (folder / "pgbouncer.ini").write_text("\n".join([*lines, "pool_mode = transaction", *settings, ""]))
    with serving(folder, unprivileged("pgbouncer", "pgbouncer.ini"), lambda: connect(pooler.port)):
        yield pooler


@contextmanager
def postgres(folder, *settings, port=None, stop=signal.SIGQUIT):
    """Started in the same folder again, it has its data still. On SIGTERM it would wait for its clients to leave."""
    server = Postgres(port or free_ports(1)[0])
    (folder / "password").write_text(server.password)
    options = f"data --no-sync --no-locale -E UTF8 -U {server.user} --pwfile=password --auth=scram-sha-256"
    if not (folder / "data").exists():
        initdb = unprivileged(postgres_program("initdb"), *options.split())
        subprocess.run(initdb, cwd=folder, check=True, stdout=subprocess.DEVNULL, timeout=TIMEOUT_S)
    options = f"-D data -h {HOST} -p {server.port} --unix_socket_directories= --fsync=off --wal_level=logical"
    command = unprivileged(postgres_program("postgres"), *options.split(), *settings)
    with serving(
        folder, command, lambda: psycopg2.connect(server.url("postgres"), connect_timeout=TIMEOUT_S).close(), stop=stop
    ):
        yield server


@contextmanager
def reference_catalog(folder, store):
    (port,) = free_ports(1)
    catalog = RestCatalog(f"http://{HOST}:{port}", f"s3://{store.new_bucket()}")
    # SQLite takes one writer at a time.
    properties = {"uri": "jdbc:sqlite:catalog.db", "clients": 1, "warehouse": catalog.warehouse, **store.properties}
    properties["jdbc.schema-version"] = "V1"  # Without it, the catalog has no views.
    command = ["java", "-XX:TieredStopAtLevel=1", "-cp", f"{os.environ['MELTRUN_JARS']}/catalog/*"]
    command += [Path(__file__).parent / "catalog/ReferenceCatalog.java", port]
    command += [f"{name}={value}" for name, value in properties.items()]
    with serving(folder, command, lambda: connect(port)):
        yield catalog


@contextmanager
def seaweed(folder):
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip([*names, "s3.port.iceberg"], free_ports(len(names) + 1), strict=True))
    bucket = "warehouse"  # The catalog's default. It gives clients no prefix for another.
    server = Seaweed(f"http://{HOST}:{ports['s3.port.iceberg']}", f"s3://{bucket}", f"http://{HOST}:{ports['s3.port']}")
    keys = {"accessKey": server.access_key, "secretKey": server.secret_key}
    identity = {"name": "admin", "credentials": [keys], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))

    command = f"weed server -dir=. -ip={HOST} -ip.bind={HOST} -master.telemetry=false -s3 -s3.config=s3.json".split()
    command += ["-volume.max=100", "-master.volumeSizeLimitMB=64", "-master.peers=none"]
    command += ["-s3.iam=false"]  # With IAM, the catalog lets in requests that are not signed.
    command += [f"-{name}={port}" for name, port in ports.items()]
    with serving(folder, command, lambda: connect(ports["s3.port.iceberg"]) or server.client.list_buckets()):
        server.service("s3tables").create_table_bucket(name=bucket)
        yield server
    for port in ports.values():  # It leaves its sockets behind, and not all can be put elsewhere.
        for path in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
            path.unlink()
