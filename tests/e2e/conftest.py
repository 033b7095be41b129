"""Servers and JVMs are shared by all tests. Each test has its own database and folder."""

import itertools
import resource
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from support.database import Database
from support.fluss import Fluss
from support.fluss_cluster import kept_or_new
from support.fluss_pipeline import FlussPipeline
from support.link import Link
from support.mysql import GTID_FLAGS, MySqlServer
from support.oracle import OLD_VERSION, VERSIONS, Oracle
from support.pipeline import Pipeline
from support.plugins import Projects
from support.receiver import Receiver

# Between them, the servers cover both kinds of position, and zones on both sides of UTC.
SERVER_FLAGS = {
    "8.0": ["--default-time-zone=+08:00"],
    "8.4": ["--default-time-zone=-03:30", *GTID_FLAGS],
}
DEFAULT_VERSION = "8.4"

database_numbers = itertools.count(1)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "both_servers: run on MySQL 8.0 as well as on 8.4")
    config.addinivalue_line("markers", "own_server(*flags): start a server for this test alone")
    # Crash points abort the process.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if metafunc.definition.get_closest_marker("both_servers"):
        metafunc.parametrize("server", SERVER_FLAGS, indirect=True)


@pytest.fixture(scope="session")
def oracles() -> Iterator[dict[str, Oracle]]:
    with ExitStack() as stack:
        yield {
            v: stack.enter_context(closing(Oracle.of_paimon(v))) for v in (*VERSIONS, OLD_VERSION)
        }


@pytest.fixture(scope="session")
def shared_server() -> Iterator[Callable[[str], MySqlServer]]:
    with ExitStack() as stack:

        @cache
        def start(version: str) -> MySqlServer:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="inlet-mysql-data-"))
            return stack.enter_context(MySqlServer(version, Path(folder), SERVER_FLAGS[version]))

        yield start


@pytest.fixture(scope="session")
def fluss() -> Iterator[Fluss]:
    with kept_or_new() as cluster, closing(Fluss(cluster)) as made:
        yield made


@pytest.fixture(scope="session")
def projects(tmp_path_factory: pytest.TempPathFactory) -> Projects:
    return Projects(tmp_path_factory.mktemp("projects"))


@pytest.fixture
def server(
    request: pytest.FixtureRequest, shared_server: Callable[[str], MySqlServer], tmp_path: Path
) -> Iterator[MySqlServer]:
    version = getattr(request, "param", DEFAULT_VERSION)
    if marker := request.node.get_closest_marker("own_server"):
        with MySqlServer(version, tmp_path / "mysql", marker.args) as own:
            yield own
    else:
        yield shared_server(version)


@pytest.fixture
def db(server: MySqlServer) -> Iterator[Database]:
    with closing(Database(server, f"shop{next(database_numbers)}")) as database:
        yield database


@pytest.fixture
def pipeline(tmp_path: Path, db: Database, oracles: dict[str, Oracle]) -> Iterator[Pipeline]:
    with closing(Pipeline(tmp_path, db, oracles)) as made:
        yield made


@pytest.fixture
def to_fluss(
    tmp_path: Path, db: Database, oracles: dict[str, Oracle], fluss: Fluss
) -> Iterator[FlussPipeline]:
    with closing(FlussPipeline(tmp_path, db, oracles, fluss)) as made:
        yield made


@pytest.fixture
def link(pipeline: Pipeline, server: MySqlServer) -> Iterator[Link]:
    """Puts a link that the test controls between the pipeline and its server."""
    with closing(Link(server.port)) as made:
        pipeline.source["port"] = made.port
        yield made


@pytest.fixture
def receiver() -> Iterator[Receiver]:
    with closing(Receiver()) as made:
        yield made
