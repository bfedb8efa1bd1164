"""A real Kubernetes control plane without nodes, and what a node does to start a pod."""

import base64
import json
import os
import re
import secrets
import subprocess

from commands import attempt, run, wait_for
from containers import Container

NAMESPACE = "ranking"


class Cluster:
    """etcd, the API server and the controllers, on the loopback of `host`."""

    def __init__(self, host, tools, folder):
        self._folder = folder
        self._processes = []
        self._prefix = [*host, "env", "-i", f"PATH={tools}", f"HOME={folder}"]
        self._prefix.append(f"KUBECONFIG={folder / 'config'}")

    def start(self):
        folder, token = self._folder, secrets.token_hex()
        key = folder / "accounts.key"
        run("openssl", "genrsa", "-out", key, "2048")
        (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        self._spawn("etcd", f"--data-dir={folder}/etcd", "--listen-peer-urls=http://127.0.0.1:2380")
        self._spawn(
            "kube-apiserver",
            "--etcd-servers=http://127.0.0.1:2379",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.78.0.0/24",
            f"--cert-dir={folder}",
            f"--token-auth-file={folder}/tokens.csv",
            "--service-account-issuer=check",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
        )
        server = ["--server=https://127.0.0.1:6443"]
        self.kubectl("config", "set-cluster", "check", *server)
        authority = "clusters.check.certificate-authority"
        self.kubectl("config", "set", authority, folder / "apiserver.crt")
        self.kubectl("config", "set-credentials", "check", f"--token={token}")
        context = ["--cluster=check", "--user=check", f"--namespace={NAMESPACE}"]
        self.kubectl("config", "set-context", "check", *context)
        self.kubectl("config", "use-context", "check")
        wait_for(lambda: self.attempt("kubectl", "get", "--raw=/readyz").returncode == 0, 120)
        self._spawn(
            "kube-controller-manager",
            f"--kubeconfig={folder}/config",
            "--controllers=statefulset,job,disruption,serviceaccount",
            "--leader-elect=false",
            "--secure-port=0",
        )
        self.kubectl("create", "namespace", NAMESPACE)
        levels = [f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn")]
        self.kubectl("label", "namespace", NAMESPACE, *levels)
        self.get("serviceaccount", "default")

    def close(self):
        for process in self._processes:
            process.kill()
            process.wait()

    def attempt(self, *command, **options):
        return attempt(*self._prefix, *command, **options)

    def kubectl(self, *arguments, **options):
        return run(*self._prefix, "kubectl", *arguments, **options)

    def helm(self, *arguments):
        result = self.attempt("helm", *arguments)
        assert (result.returncode, result.stderr) == (0, "")  # where Pod Security would warn
        return result.stdout

    def get(self, *what):
        """Waits until there is such an object. Of several it returns the first."""
        command = ["get", *what, "--ignore-not-found", "--output=json"]
        found = json.loads(wait_for(lambda: self.kubectl(*command)))
        return found["items"][0] if "items" in found else found

    def secret(self, name):
        data = self.get("secret", name)["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def _spawn(self, *command):
        with (self._folder / f"{command[0]}.log").open("w") as log:
            self._processes.append(
                subprocess.Popen([*self._prefix, *command], stdout=log, stderr=log)
            )


class Pod:
    """A pod of the cluster, run from its specification alone."""

    def __init__(self, manifest, cluster, network, image, folder):
        self._spec = spec = manifest["spec"]
        (self._container,) = spec["containers"]
        metadata = manifest["metadata"]
        self.name = metadata["name"]
        if "subdomain" in spec:
            self.name = f"{spec['hostname']}.{spec['subdomain']}.{NAMESPACE}.svc.cluster.local"

        environment = {}
        labels = {f"metadata.labels['{key}']": value for key, value in metadata["labels"].items()}
        for variable in self._container["env"]:
            value = variable.get("value") or labels[variable["valueFrom"]["fieldRef"]["fieldPath"]]
            environment[variable["name"]] = value
        self.command = [
            re.sub(r"\$\((\w+)\)", lambda match: environment[match[1]], word)
            for word in self._container["command"] + self._container["args"]
        ]

        mounts = ["--ro-bind", network.hosts_file, "/etc/hosts"]
        volumes = {volume["name"]: volume for volume in spec["volumes"]}
        for mount in self._container["volumeMounts"]:
            source = self._prepare(volumes[mount["name"]], cluster, folder)
            mode = "--ro-bind" if mount.get("readOnly") else "--bind"
            mounts += [mode, source, mount["mountPath"]]
        user = "{runAsUser}:{runAsGroup}".format(**spec["securityContext"])
        log = folder / f"{metadata['name']}.log"
        host = network.add_host(self.name)
        self.container = Container(image, host, log, mounts, environment, user)

    def passes(self, probe, client):
        """Probes come from outside the pod, as the kubelet's do."""
        self.container.assert_running()
        settings = self._container[probe]
        ports = {port["name"]: port["containerPort"] for port in self._container["ports"]}
        request = settings["httpGet"]
        url = f"http://{self.name}:{ports[request['port']]}{request['path']}"
        curl = ["curl", "--fail", "--max-time", settings["timeoutSeconds"], url]
        return attempt(*client, *curl).returncode == 0

    def _prepare(self, volume, cluster, folder):
        """Like the kubelet, leaves the files to root and gives them the pod's fsGroup."""
        group = self._spec["securityContext"]["fsGroup"]
        if claim := volume.get("persistentVolumeClaim"):
            path = folder / cluster.get("pvc", claim["claimName"])["metadata"]["uid"]
            (path / "lost+found").mkdir(mode=0o700, parents=True, exist_ok=True)
            path.chmod(0o2775)
        else:
            path = folder / f"{self.name}-{volume['name']}"
            path.mkdir(exist_ok=True)
            for source in volume["projected"]["sources"]:
                data = cluster.secret(source["secret"]["name"])
                for item in source["secret"]["items"]:
                    file = path / item["path"]
                    file.write_text(data[item["key"]])
                    file.chmod(volume["projected"]["defaultMode"])
                    os.chown(file, 0, group)
        os.chown(path, 0, group)
        return path
