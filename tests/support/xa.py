"""XA transactions that outlive the sessions which prepared them."""

from contextlib import closing

from .database import Database
from .waiting import wait_until


class Coordinator:
    """An `xid` is SQL, such as `'order'` or `'order', 'branch', 7`."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._prepared: set[str] = set()

    def prepare(self, xid: str, *statements: str) -> None:
        with closing(Database(self.database.server, self.database.name)) as session:
            [(thread,)] = session.query("SELECT CONNECTION_ID()")
            # Without gap locks, a prepared transaction blocks only its own rows.
            session.execute("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
            session.execute(f"XA START {xid}", *statements, f"XA END {xid}", f"XA PREPARE {xid}")
        self._prepared.add(xid)
        # MariaDB lets no other session decide until this one is gone.
        wait_until(
            lambda: all(row[0] != thread for row in self.database.query("SHOW PROCESSLIST")),
            "the session to end",
        )

    def commit(self, xid: str) -> None:
        self._decide("COMMIT", xid)

    def roll_back(self, xid: str) -> None:
        self._decide("ROLLBACK", xid)

    def close(self) -> None:
        """Leaves no locks behind for later tests."""
        for xid in list(self._prepared):
            self.roll_back(xid)

    def _decide(self, verb: str, xid: str) -> None:
        self._prepared.remove(xid)
        self.database.execute(f"XA {verb} {xid}")
