"""Stands in for the kubelet: runs a namespace's pods as local processes of `inlet`.

A volume is a folder, and a pod's port is a free one on the loopback interface. Images, users,
limits and the probes' periods are ignored, and a process that ends isn't started again.
"""

import base64
import re
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from .cluster import Namespace
from .inlet import Process
from .mysql import HOST, free_port
from .waiting import DEADLINE_SECONDS, wait_until


class Pod:
    def __init__(self, namespace: Namespace, manifest: Any, folder: Path) -> None:
        self.name: str = manifest["metadata"]["name"]
        self.labels: dict[str, str] = manifest["metadata"]["labels"]
        self.address = f"{HOST}:{free_port()}"
        self.is_ready = False
        self._namespace = namespace
        [self._container] = manifest["spec"]["containers"]
        self._places = self._mount(manifest["spec"]["volumes"], folder)
        for port in self._container.get("ports", []):
            self._places[f"0.0.0.0:{port['containerPort']}"] = self.address
        self.env = self._environment()
        arguments = [self._localise(_expand(word, self.env)) for word in self._container["args"]]
        assert all(a == f"--listen={self.address}" for a in arguments if a.startswith("--listen"))
        self.process = Process(*arguments, env=self.env)

    def get(self, path: str, token: str | None = None) -> int:
        """Gives the answer's status, or 0 for none. As in a cluster, the host isn't loopback."""
        headers = {"host": self.name, **({"authorization": f"Bearer {token}"} if token else {})}
        connection = HTTPConnection(self.address, timeout=DEADLINE_SECONDS)
        with suppress(OSError), closing(connection):
            connection.request("GET", path, headers=headers)
            return connection.getresponse().status
        return 0

    def passes(self, probe: str) -> bool:
        if probe not in self._container:
            return True
        request = self._container[probe]["httpGet"]
        assert [request["port"]] == [port["name"] for port in self._container["ports"]]
        return self.get(request["path"]) == 200

    def _mount(self, volumes: Any, folder: Path) -> dict[str, str]:
        places = {}
        for mount in self._container["volumeMounts"]:
            [volume] = [volume for volume in volumes if volume["name"] == mount["name"]]
            place = folder / mount["mountPath"].lstrip("/")
            place.mkdir(parents=True)
            places[mount["mountPath"]] = str(place)
            if "emptyDir" not in volume:
                files = self._namespace.get(f"configmaps/{volume['configMap']['name']}")
                for name, text in files.get("data", {}).items():
                    (place / name).write_text(text)
                for name, encoded in files.get("binaryData", {}).items():
                    (place / name).write_bytes(base64.b64decode(encoded))
        return places

    def _environment(self) -> dict[str, str]:
        env: dict[str, str] = {}
        for source in self._container["envFrom"]:
            env |= self._secret(source["secretRef"]["name"])
        labels = {f"metadata.labels['{key}']": value for key, value in self.labels.items()}
        for variable in self._container["env"]:
            match variable.get("valueFrom"):
                case {"secretKeyRef": {"name": name, "key": key}}:
                    value = self._secret(name)[key]
                case {"fieldRef": {"fieldPath": field}}:
                    value = labels[field]
                case _:
                    value = self._localise(_expand(variable["value"], env))
            env[variable["name"]] = value
        return env

    def _secret(self, name: str) -> dict[str, str]:
        data = self._namespace.get(f"secrets/{name}")["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def _localise(self, word: str) -> str:
        places = "|".join(map(re.escape, self._places))
        return re.sub(rf"(?:^|(?<==))({places})(?=/|$)", lambda m: self._places[m[1]], word)


def _expand(text: str, env: Mapping[str, str]) -> str:
    return re.sub(r"\$\$|\$\((\w+)\)", lambda m: env.get(m[1], m[0]) if m[1] else "$", text)


class Node:
    """It works only while a test waits on it. Every process that ends must exit 0."""

    def __init__(self, namespace: Namespace, folder: Path) -> None:
        self._namespace = namespace
        self._folder = folder
        self._running: dict[str, Pod] = {}
        self.ended: list[Pod] = []

    def ready(self, component: str) -> list[Pod]:
        pods = sorted(self._running.values(), key=lambda pod: pod.name)
        return [
            p for p in pods if p.is_ready and p.labels["app.kubernetes.io/component"] == component
        ]

    def wait_until(self, happened: Callable[[], object], event: str) -> None:
        def look() -> object:
            for manifest in self._namespace.get("pods")["items"]:
                self._tend(manifest)
            return happened()

        wait_until(look, event)

    def wait_for_shards(self, count: int, other_than: tuple[Pod, ...] = ()) -> list[Pod]:
        def are_ready() -> bool:
            return sum(pod not in other_than for pod in self.ready("shard")) == count

        self.wait_until(are_ready, f"{count} shards to be ready")
        return self.ready("shard")

    def close(self) -> None:
        """Ends what still runs, and prints the logs, which pytest shows on a failure."""
        for event in self._namespace.get("events")["items"]:
            print(f"{event['reason']}: {event['message']}")
        for pod in (*self.ended, *self._running.values()):
            print(f"--- {pod.name}\n{pod.process.log[-4000:]}")
            pod.process.close()

    def _tend(self, manifest: Any) -> None:
        name, uid = manifest["metadata"]["name"], manifest["metadata"]["uid"]
        pod = self._running.get(uid)
        if "deletionTimestamp" in manifest["metadata"]:
            if pod:
                pod.process.stop()
                self.ended.append(self._running.pop(uid))
            self._tell("DELETE", name, {"gracePeriodSeconds": 0, "preconditions": {"uid": uid}})
        elif "nodeName" not in manifest["spec"]:
            binding = {"metadata": {"name": name, "uid": uid}, "target": {"name": "local"}}
            if self._tell("POST", f"{name}/binding", binding):
                self._running[uid] = Pod(self._namespace, manifest, self._folder / uid)
        elif pod and pod.process.has_ended:
            assert manifest["spec"]["restartPolicy"] == "Never", f"{name}:\n{pod.process.log}"
            pod.process.wait().succeeded()
            self.ended.append(self._running.pop(uid))
            self._report(name, "Succeeded", ready=False)
        elif pod and not pod.is_ready and all(map(pod.passes, ("startupProbe", "readinessProbe"))):
            pod.is_ready = True
            self._report(name, "Running", ready=True)

    def _report(self, name: str, phase: str, ready: bool) -> None:
        status = {"phase": phase, "conditions": [{"type": "Ready", "status": str(ready)}]}
        self._tell("PATCH", f"{name}/status", {"status": status})

    def _tell(self, method: str, pod: str, body: object) -> bool:
        """Gives False if a controller has removed the pod meanwhile."""
        path = self._namespace.path(f"pods/{pod}")
        status, text = self._namespace.cluster.request(method, path, body)
        assert status < 300 or status in (404, 409), text
        return status < 300
