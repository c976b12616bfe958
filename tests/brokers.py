"""A real Kafka broker on loopback, Debezium in Kafka Connect, and a stand-in for Confluent's schema registry."""

import json
import os
import shutil
import signal
import subprocess
import uuid
from contextlib import ExitStack, contextmanager
from functools import cached_property
from urllib.parse import urlsplit

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewPartitions, NewTopic

from harness import TIMEOUT_S, eventually
from proxy import Proxy, Reply
from servers import HOST, connect, free_ports, new_name, serving

QUIET = {"log_level": 0, "enable.metrics.push": False}
QUICK_GROUP = ["--kafka", "session.timeout.ms=1500", "--kafka", "heartbeat.interval.ms=200"]


def java(*arguments):
    options = ["-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Djava.net.preferIPv4Stack=true"]
    options += ["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
    return ["java", *options, "-cp", f"{os.environ['MELTRUN_JARS']}/kafka/*", *arguments]


def write_properties(path, properties):
    path.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
    return path


def encoded(value):
    return value if value is None or isinstance(value, bytes) else json.dumps(value).encode()


class Kafka:
    """One listener is plain. The other wants TLS and a password."""

    rack = "zone-a"
    user = "tester"
    password = "test-kafka-password"

    def __init__(self, folder, java_options=()):
        self.folder, self.java_options = folder, java_options
        self.port, secure_port, controller_port = free_ports(3)
        self.address, self.secure_address = f"{HOST}:{self.port}", f"{HOST}:{secure_port}"
        self.certificate = folder / "certificate.pem"
        self.running = ExitStack()
        request = f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:{HOST}"
        self.run(*request.split(), "-keyout", "key.pem", "-out", self.certificate)
        (folder / "keys.pem").write_text((folder / "key.pem").read_text() + self.certificate.read_text())
        login = "org.apache.kafka.common.security.plain.PlainLoginModule"
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "broker.rack": self.rack,
            "controller.quorum.voters": f"1@{HOST}:{controller_port}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"PLAINTEXT://{self.address},SASL_SSL://{self.secure_address},"
            f"CONTROLLER://{HOST}:{controller_port}",
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT",
            "sasl.enabled.mechanisms": "PLAIN",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": f'{login} required user_{self.user}="{self.password}";',
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": "keys.pem",
            "log.dirs": "data",
            "log.retention.ms": -1,
            "log.cleaner.backoff.ms": 100,
            "log.cleaner.dedupe.buffer.size": 4 << 20,
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 500,
            "broker.session.timeout.ms": 3000,
            "broker.heartbeat.interval.ms": 500,
        }
        write_properties(folder / "server.properties", settings)
        self.format()

    def format(self):
        """Leaves an empty cluster with a new id."""
        shutil.rmtree(self.folder / "data", ignore_errors=True)
        self.__dict__.pop("producer", None)
        self.run(
            *java("kafka.tools.StorageTool", "format", "-t", uuid.uuid4().hex[:21] + "A", "-c", "server.properties")
        )

    def run(self, *command):
        result = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=TIMEOUT_S)
        assert result.returncode == 0, result.stderr

    def start(self):
        def probe():
            connect(self.port)
            assert self.admin.list_topics(timeout=2).brokers

        command = java(*self.java_options, "kafka.Kafka", "server.properties")
        self.running.enter_context(serving(self.folder, command, probe))

    def kill(self):
        self.running.close()
        self.__dict__.pop("admin", None)

    def settings(self, **more):
        return {"bootstrap.servers": self.address, "reconnect.backoff.max.ms": 300, **QUIET, **more}

    @cached_property
    def admin(self):
        return AdminClient(self.settings())

    @cached_property
    def producer(self):
        return Producer(self.settings(**{"enable.idempotence": True}))

    def url(self, *topics):
        return f"kafka://{self.address}/{','.join(topics)}"

    def partitions(self, topic):
        found = self.admin.list_topics(timeout=TIMEOUT_S).topics.get(topic)
        return len(found.partitions) if found else 0

    def new_topic(self, partitions=1, name=None, settings=None):
        name = name or new_name()
        self.admin.create_topics([NewTopic(name, partitions, 1, config=settings or {})])[name].result(TIMEOUT_S)
        eventually(lambda: self.partitions(name) == partitions)
        return name

    def add_partitions(self, topic, total):
        self.admin.create_partitions([NewPartitions(topic, total)])[topic].result(TIMEOUT_S)
        eventually(lambda: self.partitions(topic) == total)
        self.__dict__.pop("producer", None)

    def delete_topic(self, topic):
        self.admin.delete_topics([topic])[topic].result(TIMEOUT_S)
        eventually(lambda: self.partitions(topic) == 0)
        self.__dict__.pop("producer", None)

    def delete_records(self, topic, before, partition=0):
        for result in self.admin.delete_records([TopicPartition(topic, partition, before)]).values():
            result.result(TIMEOUT_S)

    def send(self, topic, messages):
        """Each is a dict of Producer.produce's arguments. Values and keys that are not bytes go as JSON."""
        failures = []
        for message in messages:
            parts = {"partition": 0, **message, "value": encoded(message["value"]), "key": encoded(message.get("key"))}
            self.producer.produce(topic, on_delivery=lambda error, _: error and failures.append(error), **parts)
        assert self.producer.flush(TIMEOUT_S) == 0
        assert not failures

    def produce(self, topic, values, **more):
        self.send(topic, [{"value": value, **more} for value in values])

    def topic_of(self, values, **more):
        topic = self.new_topic()
        self.produce(topic, values, **more)
        return topic

    def consumer(self, group, **more):
        return Consumer(self.settings(**{"group.id": group, "enable.auto.commit": False}, **more))

    def offsets(self, topic):
        """Those of the records that the first partition has."""
        consumer = self.consumer(new_name(), **{"enable.partition.eof": True})
        consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
        offsets = []
        while not (message := consumer.poll(TIMEOUT_S)).error():
            offsets.append(message.offset())
        consumer.close()
        return offsets

    def group_offsets(self, group, topic):
        wanted = [TopicPartition(topic, number) for number in range(self.partitions(topic))]
        consumer = self.consumer(group)
        offsets = [one.offset for one in consumer.committed(wanted, TIMEOUT_S)]
        consumer.close()
        return offsets

    def describe_group(self, group):
        """Its members. None while the group's coordinator is loading."""
        try:
            return self.admin.describe_consumer_groups([group], request_timeout=2)[group].result(TIMEOUT_S).members
        except KafkaException:
            return []

    def members(self, group):
        """Those that have partitions."""
        return [one for one in self.describe_group(group) if one.assignment.topic_partitions]


@contextmanager
def kafka(folder, *java_options):
    broker = Kafka(folder, java_options)
    with broker.running:
        broker.start()
        yield broker


@contextmanager
def debezium(folder, broker, database_url, prefix, **more):
    """Captures a PostgreSQL database into the topics PREFIX.SCHEMA.TABLE, which it creates."""
    (port,) = free_ports(1)
    database = urlsplit(database_url)
    worker = {
        "bootstrap.servers": broker.address,
        "listeners": f"http://{HOST}:{port}",
        "key.converter": "org.apache.kafka.connect.json.JsonConverter",
        "value.converter": "org.apache.kafka.connect.json.JsonConverter",
        "offset.storage.file.filename": "offsets",
        "plugin.discovery": "service_load",
    }
    connector = {
        "name": prefix,
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
        "plugin.name": "pgoutput",
        "slot.name": prefix,
        "topic.prefix": prefix,
        "topic.creation.default.replication.factor": 1,
        "topic.creation.default.partitions": 3,
        "poll.interval.ms": 50,
        "database.hostname": database.hostname,
        "database.port": database.port,
        "database.user": database.username,
        "database.password": database.password,
        "database.dbname": database.path[1:],
        **more,
    }
    files = [
        write_properties(folder / "worker.properties", worker),
        write_properties(folder / "pg.properties", connector),
    ]
    command = java("org.apache.kafka.connect.cli.ConnectStandalone", *files)
    with serving(folder, command, lambda: connect(port), stop=signal.SIGKILL):
        yield


class Registry(Proxy):
    """The part of Confluent's API that its serializers and meltrun use."""

    def __init__(self):
        super().__init__("")
        self.schemas = []
        self.versions = {}
        self.answer = self.serve

    def add(self, subject, schema):
        schema = {name: schema[name] for name in ("schema", "schemaType", "references") if schema.get(name)}
        if schema not in self.schemas:
            self.schemas.append(schema)
        number = self.schemas.index(schema) + 1
        versions = self.versions.setdefault(subject, [])
        if number not in versions:
            versions.append(number)
        return self.entry(number) | {"subject": subject, "version": versions.index(number) + 1}

    def entry(self, number):
        return self.schemas[number - 1] | {"id": number, "guid": str(uuid.UUID(int=number))}

    def serve(self, request):
        match request.method, urlsplit(request.path).path.strip("/").split("/"):
            case "POST", ["subjects", subject, *_]:
                return Reply.of(self.add(subject, json.loads(request.body)))
            case "GET", ["subjects", subject, "versions", version]:
                return Reply.of(self.entry(self.versions[subject][int(version) - 1]))
            case "GET", ["schemas", "ids", number] if 0 < int(number) <= len(self.schemas):
                return Reply.of(self.entry(int(number)))
            case "GET", ["schemas", "guids", guid]:
                return Reply.of(self.entry(uuid.UUID(guid).int))
        return Reply.of({"error_code": 40403, "message": "Schema not found"}, 404)
