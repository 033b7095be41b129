"""Kubernetes' control plane on the loopback interface, with no node, and Helm's releases in it."""

import json
import secrets
import ssl
import subprocess
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from http.client import HTTPSConnection
from pathlib import Path
from typing import Any

from . import certificates, deploy_tools
from .inlet import Result
from .mysql import HOST, free_port
from .tools import REPOSITORY
from .waiting import DEADLINE_SECONDS, wait_until

CHART = REPOSITORY / "deploy" / "chart"
GROUPS = {"statefulsets": "apis/apps/v1", "deployments": "apis/apps/v1", "jobs": "apis/batch/v1"}


class Cluster:
    """Its programs get none of our environment, so none can find another cluster."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._port = free_port()
        self._token = secrets.token_hex()
        self._identity = certificates.issue(folder, "apiserver", None, certificates.THIS_HOST)
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._tls.load_verify_locations(self._identity.certificate)
        self._config = folder / "kubeconfig"
        self._servers: dict[Path, subprocess.Popen[bytes]] = {}
        self._stack = ExitStack()

    def __enter__(self) -> "Cluster":
        try:
            self._write_config()
            self._start_apiserver(self._start_etcd())
            wait_until(self._is_ready, "the API server")
            self._start(
                deploy_tools.kubernetes("kube-controller-manager"),
                f"--kubeconfig={self._config}",
                "--controllers=statefulset,deployment,replicaset,job",
                "--leader-elect=false",
                "--secure-port=0",
                f"--flex-volume-plugin-dir={self.folder}",
            )
        except BaseException:
            self._stack.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def request(self, method: str, path: str, body: object = None) -> tuple[int, str]:
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"authorization": f"Bearer {self._token}", "content-type": kind}
        connection = HTTPSConnection(HOST, self._port, timeout=DEADLINE_SECONDS, context=self._tls)
        with closing(connection):
            connection.request(method, path, None if body is None else json.dumps(body), headers)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def call(self, method: str, path: str, body: object = None) -> Any:
        status, text = self.request(method, f"{path}?fieldValidation=Strict", body)
        assert status < 300, f"{method} {path}: {text}"
        return json.loads(text)

    def helm(self, *arguments: str | Path) -> Result:
        done = subprocess.run(
            [deploy_tools.helm(), f"--kubeconfig={self._config}", *arguments],
            env={"HOME": str(self.folder)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=DEADLINE_SECONDS,
            check=False,
        )
        return Result(done.returncode, done.stdout, done.stderr)

    def _write_config(self) -> None:
        server = {
            "server": f"https://{HOST}:{self._port}",
            "certificate-authority": str(self._identity.certificate),
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": self._token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self._config.touch(0o600)
        self._config.write_text(json.dumps(config))

    def _start_etcd(self) -> str:
        clients, peers = (f"http://{HOST}:{free_port()}" for _ in range(2))
        self._start(
            deploy_tools.etcd(),
            f"--data-dir={self.folder / 'etcd'}",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
            "--unsafe-no-fsync",
        )
        return clients

    def _start_apiserver(self, etcd: str) -> None:
        tokens = self.folder / "tokens.csv"
        tokens.write_text(f"{self._token},test,test,system:masters\n")
        self._start(
            deploy_tools.kubernetes("kube-apiserver"),
            f"--etcd-servers={etcd}",
            f"--bind-address={HOST}",
            f"--advertise-address={HOST}",
            f"--secure-port={self._port}",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.0.0.0/24",
            f"--tls-cert-file={self._identity.certificate}",
            f"--tls-private-key-file={self._identity.key}",
            f"--token-auth-file={tokens}",
            "--authorization-mode=RBAC",
            f"--service-account-issuer=https://{HOST}:{self._port}",
            f"--service-account-key-file={self._identity.key}",
            f"--service-account-signing-key-file={self._identity.key}",
        )

    def _start(self, program: Path, *flags: str) -> None:
        log = self.folder / f"{program.name}.log"
        with log.open("wb") as output:
            process = subprocess.Popen(
                [program, *flags], env={}, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)
        self._servers[log] = process

    def _is_ready(self) -> bool:
        for log, process in self._servers.items():
            assert process.poll() is None, f"{log.stem} has ended:\n{log.read_text()[-4000:]}"
        with suppress(OSError):
            return self.request("GET", "/readyz")[0] == 200
        return False


class Namespace:
    """Admits only pods that meet the `restricted` standard of pod security."""

    def __init__(self, cluster: Cluster, name: str) -> None:
        self.cluster = cluster
        self.name = name
        labels = {f"pod-security.kubernetes.io/{m}": "restricted" for m in ("enforce", "warn")}
        cluster.call("POST", "/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})

    def path(self, resource: str) -> str:
        """`resource` is such as `pods` or `pods/NAME`."""
        group = GROUPS.get(resource.split("/")[0], "api/v1")
        return f"/{group}/namespaces/{self.name}/{resource}"

    def get(self, resource: str) -> Any:
        return self.cluster.call("GET", self.path(resource))

    def create(self, resource: str, name: str, **members: object) -> None:
        self.cluster.call("POST", self.path(resource), {"metadata": {"name": name}, **members})

    def helm(self, *arguments: str | Path) -> Result:
        return self.cluster.helm(*arguments, f"--namespace={self.name}")

    def install(self, release: str, values: Mapping[str, object], *flags: str) -> Result:
        file = self.cluster.folder / "values.json"
        file.write_text(json.dumps(values))
        return self.helm("install", release, CHART, f"--values={file}", *flags)

    def upgrade(self, release: str, *flags: str) -> Result:
        return self.helm("upgrade", release, CHART, "--reset-then-reuse-values", *flags)
