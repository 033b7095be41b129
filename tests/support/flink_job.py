"""The benchmark's peer as a job that a test watches and stops, as its operator would."""

import json
import re
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from bench import peer

from .mysql import HOST, free_port
from .oracle import QUICK_START
from .waiting import DEADLINE_SECONDS, wait_until

# Flink CDC's place in the binlog: `file`, `pos`, `gtids`, `event`, `row` and more.
Offset = Mapping[str, str]

JAVA_FLAGS = (*QUICK_START, "-Xmx1g", "-Dpeer.positions=INFO")
OFFSET_LINE = re.compile(r"Binlog offset .*on checkpoint (\d+): \{(.*)\}")
COMPLETED_LINE = re.compile(r"Completed checkpoint (\d+) for job")


class FlinkJob:
    def __init__(self, home: Path, action: Sequence[str], parallelism: int) -> None:
        home.mkdir()
        self._home = home
        self._port = free_port()
        settings = {
            "parallelism.default": parallelism,
            "execution.checkpointing.interval": "2s",
            "rest.bind-port": self._port,
        }
        command = [*peer.flink(peer.install(), home, settings, JAVA_FLAGS), *action]
        with (home / "log").open("wb") as log:
            self._jvm = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    @property
    def log(self) -> str:
        return (self._home / "log").read_text(errors="replace")

    def offsets(self) -> list[Offset]:
        """What the log gives for each completed checkpoint since the copy, oldest first."""
        log = self.log
        completed = COMPLETED_LINE.findall(log)
        return [
            dict(field.split("=", 1) for field in fields.split(", "))
            for checkpoint, fields in OFFSET_LINE.findall(log)
            if checkpoint in completed
        ]

    def wait_until(self, happened: Callable[[], object], event: str) -> None:
        """Fails at once if the JVM ends first."""

        def check() -> object:
            assert self._jvm.poll() is None, f"Flink ended before {event}"
            return happened()

        wait_until(check, event)

    def wait_for_progress(self, checkpoints: int) -> None:
        """Waits until that many checkpoints have each got further in the binlog."""
        self.wait_until(self.offsets, "the first checkpoint in the binlog")
        self.wait_until(
            lambda: len({offset["pos"] for offset in self.offsets()}) > checkpoints,
            f"{checkpoints} checkpoints with changes",
        )

    def stop(self) -> Path:
        """Sends the request that `flink stop` sends, and returns the savepoint's folder."""
        [job] = self._ask("GET", "/jobs")["jobs"]
        path = f"/jobs/{job['id']}"
        request = self._ask("POST", f"{path}/stop", {"targetDirectory": self._home.as_uri()})
        # The cluster stays up until someone has fetched the outcome.
        outcome = f"{path}/savepoints/{request['request-id']}"
        wait_until(lambda: self._ask("GET", outcome)["status"]["id"] == "COMPLETED", "a savepoint")
        assert self._jvm.wait(DEADLINE_SECONDS) == 0, "Flink failed to stop"
        [metadata] = self._home.glob("savepoint-*/_metadata")
        return metadata.parent

    def close(self) -> None:
        """Prints the log, which pytest shows on a failure."""
        self._jvm.kill()
        self._jvm.wait()
        print(f"--- {self._home}\n{self.log[-4000:]}")

    def _ask(self, method: str, path: str, body: object = None) -> Any:
        with closing(HTTPConnection(HOST, self._port, timeout=DEADLINE_SECONDS)) as connection:
            connection.request(method, path, None if body is None else json.dumps(body))
            response = connection.getresponse()
            answer = json.load(response)
        assert response.status < 300, answer
        return answer
