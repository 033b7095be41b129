"""Installs all that the end-to-end tests need, or says which tool is missing."""

import sys

from . import deploy_tools, fluss_jars, hive_jars, minio, oracle, rest_catalog, tools

if __name__ == "__main__":
    try:
        for version in tools.SERVERS:
            try:
                tools.mysql_home(version)
            except tools.UnavailableError as error:
                print(f"warning: the tests on {version} will be skipped: {error}", file=sys.stderr)
        for version in (*oracle.VERSIONS, oracle.OLD_VERSION):
            oracle.classpath(version)
        minio.program()
        deploy_tools.helm()
        deploy_tools.hadolint()
        deploy_tools.etcd()
        deploy_tools.kubernetes("kube-apiserver")
        rest_catalog.classpath()
        fluss_jars.client()
        fluss_jars.server()
        for version in hive_jars.RELEASES:
            hive_jars.server(version)
        for version in oracle.VERSIONS:
            hive_jars.client(version)
    except tools.ToolError as error:
        sys.exit(f"error: {error}")
