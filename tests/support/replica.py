"""A replica of a test's server, which can lag and be promoted."""

from contextlib import closing
from pathlib import Path

from .database import Database
from .mysql import GTID_FLAGS, HOST, PASSWORD, USER, MySqlServer
from .waiting import DEADLINE_SECONDS

# Its binlog has other file names, offsets and row events than the primary's.
FLAGS = ("--server-id=2", "--log-bin=replica-log", "--binlog-row-event-max-size=1024", *GTID_FLAGS)


class Replica:
    """The primary must still have its whole binlog, with GTIDs."""

    def __init__(self, primary: Database, data_dir: Path) -> None:
        self.server = MySqlServer(primary.server.version, data_dir, FLAGS)
        self._primary = primary

    def __enter__(self) -> "Replica":
        self.server.start()
        try:
            self._attach()
        except BaseException:
            self.server.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.server.crash()

    def catch_up(self) -> None:
        """Applies all that the primary has now, and nothing later: it lags from here on."""
        gtids = self._primary.position()[2]
        wait = "MASTER_GTID_WAIT" if self.server.is_mariadb else "WAIT_FOR_EXECUTED_GTID_SET"
        role = "SLAVE" if self.server.version == "5.7" else "REPLICA"
        outcome = self.server.sql(
            f"START {role}; SELECT {wait}('{gtids}', {DEADLINE_SECONDS}); STOP {role}"
        )
        assert outcome.strip() == "0", self.server.sql(f"SHOW {role} STATUS")

    def session(self) -> "closing[Database]":
        return closing(Database(self.server, self._primary.name))

    def _attach(self) -> None:
        if self.server.is_mariadb:
            statement, word, own = "MASTER", "MASTER", "MASTER_USE_GTID = slave_pos"
        elif self.server.version == "5.7":
            statement, word, own = "MASTER", "MASTER", "MASTER_AUTO_POSITION = 1"
        else:
            statement, word = "REPLICATION SOURCE", "SOURCE"
            own = "SOURCE_AUTO_POSITION = 1, GET_SOURCE_PUBLIC_KEY = 1"
        self.server.sql(
            f"CHANGE {statement} TO {word}_HOST = '{HOST}',"
            f" {word}_PORT = {self._primary.server.port},"
            f" {word}_USER = '{USER}', {word}_PASSWORD = '{PASSWORD}', {own}"
        )
        self.catch_up()
