"""A reader's shell, in which the manual's commands run with only their addresses changed."""

import os
import re
import shlex
import signal
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from . import manual, tools
from .inlet import BINARY, ENVIRONMENT, FOLLOWING, Result
from .mysql import HOST, free_port
from .waiting import DEADLINE_SECONDS, wait_until

_PORT = re.compile(r"(--(?:addr|listen) (?:127\.0\.0\.1:)?)(\d+)\b")
_HOST = re.compile(
    r"(?:--(?:addr|listen|host)[ =]|(?:https?|thrift|oss)://)([^\s/:]*[^\s/:\d][^\s/:]*)"
)
_STOPPED = re.compile(r"# (while|when) it's stopped")


class Job:
    """One command. Its output goes to files, so that it never waits for a reader."""

    def __init__(self, command: str, folder: Path, env: Mapping[str, str], output: Path) -> None:
        self.command = command
        self._stdout, self._stderr = output.with_suffix(".out"), output.with_suffix(".err")
        with self._stdout.open("wb") as stdout, self._stderr.open("wb") as stderr:
            # Bash becomes a lone command, so that one gets the signals.
            self.process = subprocess.Popen(
                ["bash", "-c", command],
                cwd=folder,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
            )

    @property
    def log(self) -> str:
        return self._stderr.read_text()

    @property
    def is_running(self) -> bool:
        return self.process.poll() is None

    def wait_for_log(self, text: str) -> None:
        """A job that ends first must succeed."""
        wait_until(lambda: text in self.log or not self.is_running, f"{text!r}: {self.command}")
        if not self.is_running:
            self.wait()

    def wait(self) -> Result:
        code = self.process.wait(DEADLINE_SECONDS)
        assert code == 0, f"exit code {code} from: {self.command}\n{self.log}"
        return Result(code, self._stdout.read_text(), self.log)


class Shell:
    """Each command must succeed. One without an end stays running, as if in another window.

    `addresses` has the text that takes the place of each of the manual's hosts and buckets.
    """

    def __init__(self, folder: Path, addresses: Mapping[str, str]) -> None:
        self.folder = folder / "work"
        self.addresses = dict(addresses)
        self._output = folder / "output"
        home, programs = folder / "home", folder / "bin"
        for made in (self.folder, self._output, home, programs):
            made.mkdir()
        (programs / "inlet").symlink_to(BINARY)
        path = (str(programs), str(Path(sys.executable).parent), os.environ["PATH"])
        self.env = {
            **{name: value for name, value in ENVIRONMENT.items() if name != "MYSQL_PASSWORD"},
            "HOME": str(home),
            "PATH": os.pathsep.join(path),
            # Compiled components are kept there.
            "XDG_CACHE_HOME": str(tools.cache_dir().parent),
        }
        self._ports: dict[str, int] = {}
        self._jobs: list[Job] = []

    def save(self, name: str, text: str) -> None:
        file = self.folder / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(self._adapted(text))

    def enter(self, command: str) -> None:
        words = shlex.split(command, comments=True)
        if _STOPPED.search(command):
            self.stop()
        if words[0] == "export":
            self.env.update(word.partition("=")[::2] for word in words[1:])
        elif words[:2] == ["inlet", "run"] and "--until-caught-up" not in words:
            self._start(command).wait_for_log(FOLLOWING)
        elif "--watch" in words:
            self._start(command).wait_for_log("watching")
        else:
            self.run(command)

    def run(self, command: str) -> Result:
        return self._start(command).wait()

    def unserved_ports(self, command: str) -> list[str]:
        """Those after --addr on which nothing has been started, as the manual writes them."""
        found = _PORT.findall(manual.uncommented(command))
        return [port for flag, port in found if "addr" in flag and port not in self._ports]

    def stop(self) -> None:
        """Ends what still runs, as Ctrl-C does."""
        for job in self._jobs:
            job.process.send_signal(signal.SIGINT)
            job.wait()

    def close(self) -> None:
        """Prints the logs, which pytest shows on a failure."""
        for job in self._jobs:
            job.process.kill()
            job.process.wait()
            print(f"$ {job.command}\n{job.log[-2000:]}")

    def _adapted(self, text: str) -> str:
        for printed, ours in self.addresses.items():
            text = text.replace(printed, ours)
        return text

    def _start(self, command: str) -> Job:
        def our_port(match: re.Match[str]) -> str:
            return f"{match[1]}{self._ports.setdefault(match[2], free_port())}"

        command = _PORT.sub(our_port, self._adapted(command))
        strange = set(_HOST.findall(manual.uncommented(command))) - {HOST}
        assert not strange, f"no server of the tests stands in for {strange} in: {command}"
        output = self._output / str(len(self._jobs))
        self._jobs.append(Job(command, self.folder, self.env, output))
        return self._jobs[-1]
