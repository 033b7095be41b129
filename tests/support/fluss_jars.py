"""The class paths of Fluss's servers and of its Java client. Standard library only."""

import os

from . import oracle, tools

VERSION = "0.9.1-incubating"
# Arrow, in which Fluss keeps logs, reaches into the JDK's buffers.
FLAGS = ("--add-opens=java.base/java.nio=ALL-UNNAMED",)

SLF4J = "org.slf4j:slf4j-{}:1.7.36"
FLUSS = f"org.apache.fluss:fluss-{{}}:{VERSION}"
# With `datalake.format: paimon`, the coordinator opens a Paimon catalog.
LAKE = (
    FLUSS.format("lake-paimon"),
    "org.apache.paimon:paimon-bundle:1.3.1",
    "org.apache.hadoop:hadoop-client-api:3.4.1",
    "org.apache.hadoop:hadoop-client-runtime:3.4.1",
)


def client(*more_sources: str) -> str:
    """With the oracle's classes, and those of other sources under tests."""
    artifacts = [FLUSS.format("client"), SLF4J.format("api"), SLF4J.format("nop")]
    jars = tools.maven_classpath("fluss-client", alone=artifacts)
    classes = oracle.compiled("fluss-oracle", jars, "fluss-oracle/*.java", *more_sources)
    return f"{classes}{os.pathsep}{jars}"


def server() -> str:
    artifacts = [FLUSS.format("server"), SLF4J.format("api"), SLF4J.format("simple"), *LAKE]
    jars = tools.maven_classpath("fluss-server", alone=artifacts)
    return f"{oracle.compiled('tethered', jars, 'fluss-oracle/Tethered.java')}{os.pathsep}{jars}"
