"""Builds and runs the image, and installs the chart. Run by `./run check containers`."""

import json
import os
import re
import shutil
import signal
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import manual
import pytest
import yaml
from cluster import Cluster, Pod
from commands import CACHE, HERE, ROOT, VERSION, attempt, debian_root, run, wait_for
from containers import Container, Image, Network

CHART = ROOT / "deploy/helm"
# The manual's commands. There is no container engine here, so the checks take their arguments.
DOCKER_BUILD, DOCKER_RUN, DOCKER_EXEC = manual.commands(manual.take("deploy.md", "docker build"))
(DOCKER_RUN_WITH_TLS,) = manual.commands(manual.take("deploy.md", "docker run -d -p"))
(COMPOSE_UP,) = manual.commands(manual.take("deploy.md", "docker compose"))
HELM_INSTALL, ROLLOUT_STATUS = manual.commands(manual.take("deploy.md", "helm install"))
DOCKERFILE = ROOT / DOCKER_BUILD[DOCKER_BUILD.index("-f") + 1]
TOOLS = ["docker-compose", "etcd", "kubernetes-client", "kubernetes-helm", "kubernetes-server"]
INHERITED = ["CMAKE_BUILD_PARALLEL_LEVEL", "LANG", "LC_ALL"]  # ccache tells locales apart
EVERY_OPTION = "--set=gpu.enabled=true,loadTest.enabled=true,serviceMonitor.enabled=true"
LOAD_TEST = ["--preset=train-128", "--rows=1000", "--concurrency=2", "--duration=2", "--json"]
# Stands in for the Prometheus Operator's definition, and checks no field.
SERVICE_MONITOR = """
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: servicemonitors.monitoring.coreos.com}
spec:
  group: monitoring.coreos.com
  scope: Namespaced
  names: {kind: ServiceMonitor, plural: servicemonitors}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
"""


@pytest.fixture(scope="module")
def tools():
    if not (CACHE / "tools").exists():
        assert shutil.which("micromamba"), "the Kubernetes programs are installed with micromamba"
        run("micromamba", "create", "-y", "-p", CACHE / "tools", "-c", "conda-forge", *TOOLS)
    return CACHE / "tools/bin"


@pytest.fixture(scope="module")
def image():
    store = [f"--root={CACHE}/images", f"--runroot={CACHE}/run", "--storage-driver=vfs"]
    buildah = ["buildah", *store]
    base = run(*buildah, "from", "scratch").strip()
    run(*buildah, "copy", base, debian_root("base"), "/")
    settings = [f"--env={name}={os.environ[name]}" for name in INHERITED if name in os.environ]
    run(*buildah, "config", "--env=PATH=/usr/local/bin:/usr/sbin:/usr/bin", *settings, base)
    run(*buildah, "commit", "--rm", base, "localhost/base")
    compiler_cache = Path(run("ccache", "--get-config=cache_dir").strip())
    compiler_cache.mkdir(parents=True, exist_ok=True)
    run(
        *[*buildah, "bud", "--isolation=chroot", "--format=docker", "--pull-never"],
        *["--file", DOCKERFILE, "--target=cpu", "--tag=localhost/sparseops"],
        *["--build-arg=BASE=localhost/base", f"--volume={compiler_cache}:/root/.cache/ccache"],
        ROOT,
    )
    facts = json.loads(run(*buildah, "inspect", "--type=image", "localhost/sparseops"))
    size = sum(layer["size"] for layer in json.loads(facts["Manifest"])["layers"])
    container = run(*buildah, "from", "--pull-never", "localhost/sparseops").strip()
    yield Image(Path(run(*buildah, "mount", container).strip()), facts["Docker"]["config"], size)
    run(*buildah, "rm", "--all")  # with any that an interrupted run has left
    run(*buildah, "rmi", "--all")


@pytest.fixture(scope="module")
def cluster(tools, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    with (
        closing(Network(folder)) as network,
        closing(Cluster(network.add_host("control"), tools, folder)) as cluster,
    ):
        cluster.start()
        yield cluster


@pytest.fixture
def network(tmp_path):
    with closing(Network(tmp_path)) as network:
        yield network


@pytest.fixture
def start():
    """Starts containers, and kills them after the test."""
    with ExitStack() as stack:

        def start(container, command):
            container.start(command)
            stack.callback(container.stop)

        yield start


def train(host, first, last, **connection):
    return attempt(*host, sys.executable, HERE / "train.py", first, last, json.dumps(connection))


def assert_trains(host, first, last, **connection):
    result = train(host, first, last, **connection)
    assert result.returncode == 0, result.stderr


def with_new_volume(image, host, folder, **settings):
    """Docker starts a new volume as a copy of the image's folder."""
    (path,) = image.config["Volumes"]
    run("cp", "--archive", image.root / path.lstrip("/"), folder / "volume")
    return Container(image, host, folder / "log", ["--bind", folder / "volume", path], **settings)


def server_flags(docker_run):
    """They follow the image's name, which is the last word that is just "sparseops"."""
    return docker_run[len(docker_run) - docker_run[::-1].index("sparseops") :]


def is_healthy(container):
    container.assert_running()
    kind, *command = container.image.config["Healthcheck"]["Test"]
    assert kind == "CMD"
    return attempt(*container.prefix(), *command).returncode == 0


def test_hadolint():
    run("hadolint", DOCKERFILE)


def test_the_image_is_small(image):
    base = int(run("du", "--summarize", "--bytes", debian_root("base")).split()[0])
    print(f"\nThe image's layers hold {image.size / 1e6:.0f} MB, its base {base / 1e6:.0f} MB")
    assert base < image.size < 150e6


def test_the_image_keeps_tables_in_its_volume(image, network, start, tmp_path):
    host = network.add_host("host")
    container = with_new_volume(image, host, tmp_path)
    assert run(*container.prefix(), "id", "-u") != "0\n"
    for first, last, how in [(0, 5, signal.SIGKILL), (5, 10, signal.SIGTERM), (10, 10, None)]:
        start(container, [*image.config["Entrypoint"], *server_flags(DOCKER_RUN)])
        wait_for(lambda: is_healthy(container))
        run(*container.prefix(), *DOCKER_EXEC[3:])
        assert_trains(host, first, last, address="127.0.0.1:50051")
        if how:
            assert (container.stop(how) == 0) == (how == signal.SIGTERM)
            assert attempt(*container.prefix(), "sparseops-healthcheck").returncode != 0
    assert "ads" in run(*container.prefix(), "sparseops", "tables")


def test_the_image_is_not_open_by_default(image, network, tmp_path):
    container = with_new_volume(image, network.add_host("host"), tmp_path)
    result = attempt(*container.prefix(), *image.config["Entrypoint"], timeout=30)
    assert result.returncode != 0
    assert "--insecure" in result.stderr


def test_the_image_serves_other_hosts_over_tls(image, network, start, tmp_path):
    keys = tmp_path / "keys"
    keys.mkdir()
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=t"
    names = "-addext subjectAltName=DNS:tables -keyout tls.key -out tls.crt"
    run(*request.split(), *names.split(), cwd=keys)
    (keys / "tokens").write_text("admin s3cret\n")
    run("chown", "--recursive", image.config["User"], keys)

    host, client = network.add_host("tables"), network.add_client()
    container = with_new_volume(image, host, tmp_path)
    container.mounts += ["--ro-bind", keys, "/keys"]
    start(container, [*image.config["Entrypoint"], *server_flags(DOCKER_RUN_WITH_TLS)])
    wait_for(lambda: is_healthy(container))
    assert_trains(client, 0, 2, address="tables:50051", tls=str(keys / "tls.crt"), token="s3cret")


def test_the_compose_service_serves_and_can_be_scraped(tools, image, network, start, tmp_path):
    compose = [tools / "docker-compose", "--file", ROOT / COMPOSE_UP[COMPOSE_UP.index("-f") + 1]]
    services = json.loads(run(*compose, "config", "--format=json"))["services"]
    assert {port["host_ip"] for s in services.values() for port in s["ports"]} == {"127.0.0.1"}

    service = services["sparseops"]
    host, client = network.add_host("sparseops"), network.add_client()
    container = with_new_volume(image, host, tmp_path, environment=service["environment"])
    start(container, image.config["Entrypoint"] + service["command"])
    wait_for(lambda: is_healthy(container))
    assert_trains(client, 0, 2, address=f"sparseops:{service['ports'][0]['target']}")
    (job,) = yaml.safe_load((ROOT / "deploy/prometheus.yaml").read_text())["scrape_configs"]
    (target,) = job["static_configs"][0]["targets"]
    assert 'table="ads"' in run(*client, "curl", "--fail", f"http://{target}/metrics")


@pytest.mark.parametrize("values", [[], [EVERY_OPTION], [EVERY_OPTION, "--set=insecure=true"]])
def test_helm_lint(cluster, values):
    cluster.helm("lint", "--strict", CHART, *values)


def test_the_cluster_refuses_an_unrestricted_pod(cluster):
    result = cluster.attempt("kubectl", "run", "plain", "--image=plain")
    assert 'violates PodSecurity "restricted' in result.stderr


def test_the_cluster_accepts_every_option(cluster):
    cluster.kubectl("apply", "--filename=-", input=SERVICE_MONITOR)
    cluster.kubectl("wait", "--for=condition=Established", "--filename=-", input=SERVICE_MONITOR)
    own_secrets = "--set=tls.existingSecret=mine,tokens.existingSecret=ours"
    cluster.helm("install", "all", CHART, EVERY_OPTION, own_secrets)

    spec = cluster.get("pod", "all-sparseops-2")["spec"]
    assert spec["containers"][0]["image"] == f"sparseops:{VERSION}-cuda"
    assert spec["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] == "1"
    sources = spec["volumes"][-1]["projected"]["sources"]
    assert [source["secret"]["name"] for source in sources] == ["mine", "ours"]
    assert not cluster.kubectl("get", "secret", "--selector=app.kubernetes.io/instance=all")
    cluster.get("pod", "--selector=job-name=all-sparseops-load-1")
    wait_for(lambda: cluster.get("pdb", "all-sparseops")["status"]["expectedPods"] == 3)
    wanted = cluster.get("servicemonitor", "all-sparseops")["spec"]["selector"]["matchLabels"]
    assert wanted.items() <= cluster.get("service", "all-sparseops")["metadata"]["labels"].items()


def test_an_upgrade_keeps_the_secrets_and_the_shard_count(cluster):
    def secrets(release):
        return [cluster.secret(f"{release}-sparseops-{name}") for name in ("tls", "tokens")]

    cluster.helm("install", "kept", CHART)
    before = secrets("kept")
    cluster.helm("upgrade", "kept", CHART, "--set=resources.limits.memory=8Gi")
    assert secrets("kept") == before
    refusal = cluster.attempt("helm", "upgrade", "kept", CHART, "--set=shards=5")
    assert "hold 3 shards, not 5" in refusal.stderr

    cluster.helm("install", "other", CHART)
    for ours, theirs in zip(before, secrets("other"), strict=True):
        assert not set(ours.values()) & set(theirs.values())


def test_applied_templates_keep_the_shard_count(cluster):
    def apply(*values):
        manifests = cluster.helm("template", "applied", CHART, *values)
        return cluster.attempt("kubectl", "apply", "--filename=-", input=manifests)

    assert apply().returncode == 0
    assert apply("--set=resources.limits.memory=8Gi").returncode == 0
    for shards in (2, 5):
        assert "Forbidden" in apply(f"--set=shards={shards}").stderr
        assert cluster.get("statefulset", "applied-sparseops")["spec"]["replicas"] == 3
        assert cluster.get("configmap", "applied-sparseops")["data"]["addresses"].count(",") == 2


def test_a_release_whose_volumes_have_no_shard_count_can_be_upgraded(cluster, tmp_path):
    template = shutil.copytree(CHART, tmp_path / "chart") / "templates/statefulset.yaml"
    template.write_text(re.sub(r"if or \(not \$old\).*", "if false }}", template.read_text()))
    cluster.helm("install", "old", tmp_path / "chart")
    for _ in range(2):
        cluster.helm("upgrade", "old", CHART)
    (claim,) = cluster.get("statefulset", "old-sparseops")["spec"]["volumeClaimTemplates"]
    assert "annotations" not in claim["metadata"]


def test_the_pods_train_as_three_shards(cluster, image, network, start, tmp_path):
    def start_pod(*what):
        pod = Pod(cluster.get("pod", *what), cluster, network, image, tmp_path)
        start(pod.container, pod.command)
        return pod

    load_test = "--set-json=" + json.dumps({"loadTest": {"enabled": True, "args": LOAD_TEST}})
    cluster.helm(*(CHART if ROOT / word == CHART else word for word in HELM_INSTALL[1:]), load_test)
    cluster.kubectl(*ROLLOUT_STATUS[1:], "--watch=false")  # without a kubelet it never finishes
    client = network.add_client()
    pods = [start_pod(f"sparseops-{shard}") for shard in range(3)]
    wait_for(lambda: all(pod.passes("readinessProbe", client) for pod in pods))

    (tmp_path / "ca.crt").write_text(cluster.secret("sparseops-tls")["ca.crt"])
    tokens = cluster.secret("sparseops-tokens")
    addresses = cluster.get("configmap", "sparseops")["data"]["addresses"].split(",")
    connection = {"address": addresses, "tls": str(tmp_path / "ca.crt")}
    assert "token" in train(client, 0, 1, **connection).stderr.splitlines()[-1]
    assert_trains(client, 0, 300, **connection, token=tokens["admin"])

    # Its replacement has a new address, and a log to replay before it is ready.
    pods[1].container.stop(signal.SIGKILL)
    pod = start_pod("sparseops-1")
    wait_for(lambda: pod.passes("readinessProbe", client))
    assert pod.container.log.read_text().count("opened '/data/") == 2
    assert pod.passes("livenessProbe", client)
    assert_trains(client, 300, 310, **connection, token=tokens["write"])
    assert_trains(client, 310, 310, **connection, token=tokens["read"])

    manifest = cluster.get("pod", "--selector=job-name=sparseops-load-1")
    job = Pod(manifest, cluster, network, image, tmp_path)
    report = json.loads(run(*job.container.prefix(), *job.command, timeout=120))
    (step,) = report["steps"]
    assert step["throughput"] > 0
    assert not step["errors"]
    assert [p.container.stop(signal.SIGTERM) for p in (pods[0], pod, pods[2])] == [0, 0, 0]
