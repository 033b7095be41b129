"""The class paths of Hive's metastores, and of Paimon with Hive's client. Standard library only.

Each jar is named, because Hive's own lists of dependencies hold several times as much.
"""

import os

from . import oracle, tools

RELEASES = {"3": "3.1.3", "4": "4.0.1"}

BOTH = (
    "org.apache.thrift:libfb303:0.9.3",
    "commons-collections:commons-collections:3.2.2",
    "commons-lang:commons-lang:2.6",
    "commons-logging:commons-logging:1.2",
    "org.apache.commons:commons-lang3:3.12.0",
    "com.fasterxml.jackson.core:jackson-annotations:2.16.1",
    "com.fasterxml.jackson.core:jackson-core:2.16.1",
    "com.fasterxml.jackson.core:jackson-databind:2.16.1",
    "com.google.guava:guava:22.0",
    "io.dropwizard.metrics:metrics-core:3.1.0",
    "javolution:javolution:5.5.1",
    "org.apache.derby:derby:10.14.2.0",
)
LIBRARIES = {
    "3": (
        "org.apache.hive:hive-standalone-metastore:3.1.3",
        "org.apache.hive:hive-storage-api:2.7.0",
        "org.apache.thrift:libthrift:0.9.3",
        "org.antlr:antlr-runtime:3.5.2",
        "org.datanucleus:datanucleus-api-jdo:4.2.4",
        "org.datanucleus:datanucleus-core:4.1.17",
        "org.datanucleus:datanucleus-rdbms:4.1.19",
        "org.datanucleus:javax.jdo:3.2.0-m3",
        "javax.transaction:transaction-api:1.1",
        "com.zaxxer:HikariCP:2.6.1",
        "com.jolbox:bonecp:0.8.0.RELEASE",
        "commons-dbcp:commons-dbcp:1.4",
        "commons-pool:commons-pool:1.5.4",
    ),
    "4": (
        "org.apache.hive:hive-standalone-metastore-server:4.0.1",
        "org.apache.hive:hive-standalone-metastore-common:4.0.1",
        "org.apache.hive:hive-storage-api:4.0.1",
        "org.apache.thrift:libthrift:0.16.0",
        "org.antlr:antlr4-runtime:4.9.3",
        "org.datanucleus:datanucleus-api-jdo:5.2.8",
        "org.datanucleus:datanucleus-core:5.2.10",
        "org.datanucleus:datanucleus-rdbms:5.2.10",
        "org.datanucleus:javax.jdo:3.2.0-release",
        "javax.transaction:javax.transaction-api:1.3",
        "com.zaxxer:HikariCP:4.0.3",
        "com.github.ben-manes.caffeine:caffeine:2.8.4",
        "org.apache.commons:commons-dbcp2:2.9.0",
        "org.apache.commons:commons-pool2:2.10.0",
        "org.apache.httpcomponents:httpclient:4.5.13",
        "org.apache.httpcomponents:httpcore:4.4.13",
        "org.apache.hadoop:hadoop-hdfs:3.4.1",
        "javax.servlet:javax.servlet-api:3.1.0",
        *(
            f"org.eclipse.jetty:jetty-{part}:9.4.45.v20220203"
            for part in ("http", "io", "security", "server", "servlet", "util")
        ),
        *(f"org.springframework:spring-{part}:5.3.21" for part in ("beans", "core", "jdbc", "tx")),
    ),
}
SERVER = (
    "org.apache.hadoop:hadoop-client-api:3.4.1",
    "org.apache.hadoop:hadoop-client-runtime:3.4.1",
    "org.slf4j:slf4j-api:1.7.36",
    "org.slf4j:slf4j-simple:1.7.36",
)
CLIENT = (
    "org.apache.hive:hive-common:3.1.3",
    "org.apache.hive:hive-serde:3.1.3",
    "org.apache.hive.shims:hive-shims-common:3.1.3",
    "org.apache.hive.shims:hive-shims-0.23:3.1.3",
)


def _libraries(version: str) -> str:
    return tools.maven_classpath(f"hive-{version}", alone=[*BOTH, *LIBRARIES[version]])


def server(version: str) -> str:
    jars = f"{_libraries(version)}{os.pathsep}{tools.maven_classpath('hive-server', alone=SERVER)}"
    sources = ("hive-server/*.java", f"hive-server/{version}/*.java", "fluss-oracle/Tethered.java")
    return f"{oracle.compiled(f'hive-server-{version}', jars, *sources)}{os.pathsep}{jars}"


def client(paimon: str) -> str:
    """With the oracle's classes."""
    hive = [_libraries("3"), tools.maven_classpath("hive-client", alone=CLIENT)]
    jars = os.pathsep.join([oracle.classpath(paimon), *hive])
    classes = oracle.compiled(f"hive-oracle-{paimon}", jars, "hive-oracle/*.java")
    return f"{classes}{os.pathsep}{jars}"
