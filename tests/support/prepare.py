"""Installs all that the end-to-end tests need, or says which tool is missing."""

import sys

from . import fluss_jars, oracle, tools

if __name__ == "__main__":
    try:
        for version in tools.MYSQL_RELEASES:
            tools.mysql_home(version)
        for version in (*oracle.VERSIONS, oracle.OLD_VERSION):
            oracle.classpath(version)
        fluss_jars.client()
        fluss_jars.server()
    except tools.ToolError as error:
        sys.exit(f"error: {error}")
