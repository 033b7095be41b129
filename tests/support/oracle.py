"""The client of tests/oracle: one JVM with one release of Java Paimon."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

from . import tools

VERSIONS = ("1.3.1", "2.1.1")
LIBRARIES = (
    "org.apache.hadoop:hadoop-client-api:3.4.1",
    "org.apache.hadoop:hadoop-client-runtime:3.4.1",
    "org.xerial.snappy:snappy-java:1.1.10.8",
    "at.yawk.lz4:lz4-java:1.10.4",
    "org.slf4j:slf4j-api:1.7.36",
    "org.slf4j:slf4j-nop:1.7.36",
)


class OracleError(RuntimeError):
    """Java Paimon threw an exception."""


def classpath(version: str) -> str:
    """Fetches the jars and compiles the oracle, unless the cache has them."""
    bundle = f"org.apache.paimon:paimon-bundle:{version}"
    jars = tools.maven_classpath(f"paimon-{version}", alone=[bundle, *LIBRARIES])
    sources = sorted((tools.REPOSITORY / "tests" / "oracle").glob("*.java"))

    def compile_into(directory: Path) -> None:
        options = ["-Xlint:all", "-Werror", "-proc:none", "-classpath", jars]
        tools.run_quietly(tools.java("javac"), *options, "-d", directory, *sources)

    digest = tools.fingerprint(jars, *(source.read_text() for source in sources))
    return f"{tools.cached(f'oracle-{version}-{digest}', compile_into)}{os.pathsep}{jars}"


class Oracle:
    def __init__(self, version: str) -> None:
        self.version = version
        quick_start = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx1g"]
        self._process = subprocess.Popen(
            [tools.java(), *quick_start, "-classpath", classpath(version), "Oracle"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
            # Partition folders have non-ASCII names.
            env={**os.environ, "LC_ALL": "C.UTF-8"},
        )

    def ask(self, **request: object) -> Any:
        requests, replies = self._process.stdin, self._process.stdout
        if requests is None or replies is None or self._process.poll() is not None:
            raise OracleError(f"the JVM of Paimon {self.version} has ended")
        print(json.dumps(request), file=requests, flush=True)
        reply = json.loads(replies.readline())
        if "error" in reply:
            raise OracleError(f"Paimon {self.version}: {reply['error']}")
        return reply["result"]

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()
