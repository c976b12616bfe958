"""Standalone clusters of Spark and Flink on loopback, each with two workers, and the API server of Kubernetes."""

import os
import signal
import subprocess
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from json import load
from pathlib import Path
from urllib.request import urlopen

import yaml

from harness import TIMEOUT_S, eventually
from servers import HOST, connect, free_ports, new_name, serving


def home_of(package):
    return Path(find_spec(package).origin).parent


def get(url):
    with urlopen(url, timeout=TIMEOUT_S) as answer:
        return load(answer)


class Cluster:
    """`variables` and `properties` are what a client needs. Each worker is a process group, with its tasks."""

    def __init__(self, folder, worker_variables, java_options):
        self.folder, self.worker_variables, self.java_options = folder, worker_variables, java_options
        self.running = ExitStack()
        self.workers = set()

    def start(self, command, probe=lambda: None, **variables):
        folder = self.folder / new_name()
        folder.mkdir()
        return self.running.enter_context(serving(folder, command, probe, group=True, **self.variables | variables)).pid

    def add_worker(self):
        self.workers.add(self.start(self.worker_command(), AWS_EC2_METADATA_DISABLED="true", **self.worker_variables))

    def processes(self):
        return [self.master, *self.workers]

    def await_workers(self):
        eventually(lambda: self.worker_count() == 2)

    def kill_worker_of(self, task_id):
        """And starts another."""
        worker = os.getpgid(task_id)
        self.workers.remove(worker)
        os.killpg(worker, signal.SIGKILL)
        self.add_worker()

    def arguments(self, **more):
        properties = self.properties | {f"meltrun.{name.replace('_', '-')}": value for name, value in more.items()}
        return ["--executor", self.name, *(f"--executor-property={name}={value}" for name, value in properties.items())]


class Spark(Cluster):
    name = "spark"

    def start_master(self):
        port, self.page = free_ports(2)
        self.home, self.address = home_of("pyspark"), f"spark://{HOST}:{port}"
        self.variables = {"SPARK_HOME": str(self.home), "SPARK_LOCAL_IP": HOST, "SPARK_DAEMON_MEMORY": "512m"}
        self.variables["SPARK_DAEMON_JAVA_OPTS"] = f"-Dspark.master.rest.enabled=false {self.java_options}"
        self.properties = {
            "spark.master": self.address,
            "spark.driver.host": HOST,
            "spark.ui.enabled": "false",
            "spark.executor.memory": "512m",
            "spark.driver.extraJavaOptions": self.java_options,
            "spark.executor.extraJavaOptions": self.java_options,
        }
        self.master = self.start(
            self.daemon("master.Master", f"--port={port}", f"--webui-port={self.page}"), self.status
        )

    def daemon(self, name, *options):
        words = [word for option in options for word in option.split("=")]
        return [self.home / "bin/spark-class", f"org.apache.spark.deploy.{name}", "--host", HOST, *words]

    def worker_command(self):
        return self.daemon(
            "worker.Worker", "--cores=1", "--memory=1g", "--work-dir=work", "--webui-port=0", self.address
        )

    def status(self):
        return get(f"http://{HOST}:{self.page}/json/")

    def worker_count(self):
        return self.status()["aliveworkers"]

    def is_in_use(self):
        return bool(self.status()["activeapps"])


class Flink(Cluster):
    name = "flink"

    def start_master(self, home=None, more_settings=(), **variables):
        port, self.page = free_ports(2)
        self.home = home or home_of("pyflink")
        self.variables = {"FLINK_HOME": str(self.home), "FLINK_CONF_DIR": str(self.folder)}
        self.variables |= {"FLINK_LOG_DIR": str(self.folder), "FLINK_PID_DIR": str(self.folder), **variables}
        self.properties = {"rest.port": self.page}
        hosts = ["jobmanager.rpc.address", "jobmanager.bind-host", "taskmanager.host", "taskmanager.bind-host"]
        hosts += ["rest.address", "rest.bind-address"]
        stock = yaml.safe_load((self.home / "conf/config.yaml").read_text())["env"]["java"]["opts"]["all"]
        settings = {
            **dict.fromkeys(hosts, HOST),
            "jobmanager.rpc.port": port,
            "rest.bind-port": self.page,
            "jobmanager.memory.process.size": "1g",
            "taskmanager.memory.process.size": "1g",
            "heartbeat.interval": "1s",
            "io.tmp.dirs": self.folder,
            "env.java.opts.all": f"{stock} -Djava.net.preferIPv4Stack=true {self.java_options}",
            **dict(more_settings),
        }
        (self.folder / "config.yaml").write_text("".join(f"{name}: {value}\n" for name, value in settings.items()))
        for name in ("log4j-cli.properties", "log4j-console.properties"):
            (self.folder / name).symlink_to(self.home / "conf" / name)
        self.master = self.start([self.home / "bin/jobmanager.sh", "start-foreground"], self.status)

    def worker_command(self):
        return [self.home / "bin/taskmanager.sh", "start-foreground"]

    def status(self):
        return get(f"http://{HOST}:{self.page}/overview")

    def worker_count(self):
        return self.status()["taskmanagers"]

    def is_in_use(self):
        return self.status()["jobs-running"] > 0


@contextmanager
def cluster(name, folder, worker_variables, java_options="-XX:TieredStopAtLevel=1"):
    engine = {"spark": Spark, "flink": Flink}[name](folder, worker_variables, java_options)
    with engine.running:
        engine.start_master()
        engine.add_worker()
        engine.add_worker()
        engine.await_workers()
        yield engine


@contextmanager
def kubernetes(folder):
    """Gives a function that calls kubectl. There are no nodes, so nothing that is applied runs."""
    store_port, peer_port, port = free_ports(3)
    store, peer = f"http://{HOST}:{store_port}", f"http://{HOST}:{peer_port}"
    etcd = ["etcd", f"--listen-client-urls={store}", f"--advertise-client-urls={store}", f"--listen-peer-urls={peer}"]
    etcd += [f"--initial-advertise-peer-urls={peer}", f"--initial-cluster=default={peer}"]
    server = ["kube-apiserver", f"--etcd-servers={store}", f"--bind-address={HOST}", f"--secure-port={port}"]
    server += [
        f"--advertise-address={HOST}",
        "--endpoint-reconciler-type=none",
        "--cert-dir=.",
        "--token-auth-file=tokens",
    ]
    server += [
        "--service-account-issuer=test",
        "--service-account-key-file=key",
        "--service-account-signing-key-file=key",
    ]
    server += ["--service-cluster-ip-range=10.0.0.0/24", "--authorization-mode=AlwaysAllow"]
    (folder / "etcd").mkdir()
    (folder / "tokens").write_text("test-token,tester,1\n")
    subprocess.run(["openssl", "genrsa", "-out", folder / "key"], check=True, capture_output=True, timeout=TIMEOUT_S)

    def kubectl(*arguments, stdin=None):
        command = ["kubectl", f"--server=https://{HOST}:{port}", "--token=test-token", "--insecure-skip-tls-verify"]
        command += ["--kubeconfig=/dev/null", f"--cache-dir={folder}", *arguments]
        result = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=TIMEOUT_S)
        if result.returncode != 0:
            raise RuntimeError(result.stderr)
        return result.stdout

    with (
        serving(folder / "etcd", etcd, lambda: connect(store_port)),
        serving(folder, server, lambda: connect(port) or kubectl("get", "namespace", "default")),
    ):
        yield kubectl
