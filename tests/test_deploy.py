"""What deploy/ holds, as far as it can be checked without a container engine or systemd."""

import re
import shlex
import subprocess
import tarfile
from pathlib import Path

import pytest
import yaml

import clusters
from harness import TABLE, TIMEOUT_S, eventually

ROOT = Path(__file__).resolve().parent.parent
MANIFESTS = ROOT / "deploy/kubernetes"


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    with clusters.kubernetes(tmp_path_factory.mktemp("kubernetes")) as call:
        call("label", "namespace", "default", "pod-security.kubernetes.io/warn=restricted")
        yield call


def objects_in(kubectl, folder):
    return {one["kind"]: one for one in yaml.safe_load_all(kubectl("kustomize", MANIFESTS / folder))}


@pytest.mark.parametrize("folder", ["service", "once"])
def test_an_api_server_takes_the_manifests(kubectl, folder):
    apply = ["apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-f", "-"]
    text = kubectl("kustomize", MANIFESTS / folder)
    assert "created" in kubectl(*apply, stdin=text)
    with pytest.raises(RuntimeError, match="PodSecurity"):
        kubectl(*apply, stdin=text.replace("runAsNonRoot: true", "runAsNonRoot: false"))


@pytest.mark.parametrize("zone", ["", "zone-a"])
def test_the_pods_commands_run_their_configuration(meltrun, kubectl, kafka, postgres, minio, zone):
    objects = objects_in(kubectl, "autoscaling") | objects_in(kubectl, "once")
    trigger = objects["ScaledObject"]["spec"]["triggers"][0]["metadata"]
    topic = kafka.new_topic(2)
    config = objects["ConfigMap"]["data"]["meltrun.toml"]
    config = config.replace(f"{trigger['bootstrapServers']}/{trigger['topic']}", f"{kafka.address}/{topic}")
    meltrun.configure(config.replace("s3://lake", f"s3://{minio.new_bucket()}").replace("30s", "1s"))
    catalog = postgres.new_database()
    meltrun.use(catalog, minio, CATALOG_URL=catalog, ZONE=zone, MELTRUN_TOKEN="a-token")

    def words_of(workload):
        (container,) = workload["spec"]["template"]["spec"]["containers"]
        words = " ".join(container["command"][2:]).replace("/etc/meltrun/", "").replace("=/cache", "=cache")
        return container, [word for word in words.split() if not word.startswith("--listen")]

    kafka.produce(topic, [{"id": 1, "n": 1}])
    meltrun.run("run", *words_of(objects["CronJob"]["spec"]["jobTemplate"])[1])
    assert meltrun.numbers() == [1]

    container, words = words_of(objects["Deployment"])
    with meltrun.serving(*words) as site:
        for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
            as_kubelet = {"Authorization": None, "Host": "10.1.2.3:8181"}
            assert site.request("GET", container[probe]["httpGet"]["path"], headers=as_kubelet)[0] == 200
        assert site.request("GET", "/v1/config", headers={"Host": "meltrun:8181"})[0] == 200
        kafka.produce(topic, [{"id": 1, "n": 2}])
        eventually(lambda: meltrun.numbers() == [2])
        # What KEDA takes the lag from.
        eventually(lambda: sum(max(0, offset) for offset in kafka.group_offsets(trigger["consumerGroup"], topic)) == 2)


@pytest.fixture(scope="module")
def packed():
    subprocess.run([ROOT / "dev", "pack"], check=True, timeout=4 * TIMEOUT_S)
    return ROOT / "dist/meltrun.tar.gz"


def test_the_packed_program_needs_nothing_of_the_toolchain_and_runs_as_the_unit_says(meltrun, packed):
    with tarfile.open(packed) as archive:
        archive.extractall(meltrun.folder / "opt/meltrun", filter="data")
    command = re.search(r"ExecStart=(.*)", (ROOT / "deploy/meltrun.service").read_text())[1]
    program, *words = shlex.split(re.sub(r"(^| )(%C)?/", rf"\1{meltrun.folder}/", command))
    libraries = re.findall(r"=> (\S+)", subprocess.check_output(["ldd", program], text=True, timeout=TIMEOUT_S))
    assert len(libraries) > 50
    assert [path for path in libraries if not path.startswith((str(meltrun.folder), "/lib", "/usr/lib"))] == []

    (meltrun.folder / "etc").mkdir()
    pipeline = f'source = "../../{meltrun.write([{"n": 7}])}"\ntable = "shop.orders"'
    meltrun.configure(f"[[pipeline]]\n{pipeline}", "etc/meltrun/meltrun.toml")
    subprocess.run(
        [program, *words, "--once"], cwd=meltrun.folder, env=meltrun.environment, check=True, timeout=TIMEOUT_S
    )
    assert meltrun.numbers() == [7]


def test_the_conda_package_runs_the_demo_in_a_new_environment(meltrun):
    subprocess.run([ROOT / "dev", "package"], check=True, timeout=4 * TIMEOUT_S)
    wanted = meltrun.folder / "environment.yml"
    wanted.write_text(f"channels:\n  - {(ROOT / 'dist').as_uri()}\n  - conda-forge\ndependencies:\n  - meltrun\n")
    prefix = meltrun.folder / "environment"
    create = ["bash", "-ec", 'source tools/setup.sh; create_environment "$@"', "-", wanted, prefix]
    subprocess.run(create, cwd=ROOT, check=True, timeout=4 * TIMEOUT_S)
    program = prefix / "bin/meltrun"
    libraries = re.findall(r"=> (\S+)", subprocess.check_output(["ldd", program], text=True, timeout=TIMEOUT_S))
    assert [path for path in libraries if not path.startswith((str(prefix), "/lib", "/usr/lib"))] == []
    demo = [program, "demo", "--events", "2000"]
    subprocess.run(demo, cwd=meltrun.folder, env=meltrun.environment, check=True, timeout=TIMEOUT_S)
    assert meltrun.json("table", "list") == ["demo.orders", "demo.visits"]


def test_spark_ships_the_packed_program(meltrun, packed):
    meltrun.environment |= {"SPARK_HOME": str(clusters.home_of("pyspark")), "SPARK_LOCAL_IP": "127.0.0.1"}
    meltrun.ingest([{"n": 1}, {"n": 2}], "--commit-rows=1")
    properties = ["spark.master=local", "spark.ui.enabled=false", f"spark.local.dir={meltrun.folder}"]
    properties += [f"spark.archives={packed}#meltrun", "meltrun.executable=meltrun/bin/meltrun"]
    meltrun.run("optimize", TABLE, "--executor=spark", *(f"--executor-property={one}" for one in properties))
    assert (meltrun.show()["data_files"], meltrun.numbers()) == (1, [1, 2])
