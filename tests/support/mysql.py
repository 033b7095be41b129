"""A throwaway MySQL or MariaDB server on the loopback interface. Standard library only."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from . import ports, tools

HOST = "127.0.0.1"
USER = "cdc"
PASSWORD = "change-me"
GRANTS = "SELECT, SHOW DATABASES, REPLICATION SLAVE, REPLICATION CLIENT"
GTID_FLAGS = ("--gtid-mode=ON", "--enforce-gtid-consistency=ON")
# MySQL 8's defaults, where 5.7 or MariaDB has others.
LIKE_MYSQL_8 = (
    "--binlog-format=ROW",
    "--max-allowed-packet=64M",
    "--log-slave-updates",
    "--expire-logs-days=30",
)

START_SECONDS = 180
STOP_SECONDS = 120


class MySqlError(RuntimeError):
    """The server didn't start, or refused a statement."""


def free_port() -> int:
    return ports.reserve(HOST)


class MySqlServer:
    """Has `root` without a password, and `cdc` with only the grants that Inlet asks for.

    `version` is one of `tools.SERVERS`. A `data_dir` that holds a database is used as it is.
    `flags` override the defaults. MariaDB always has GTIDs, and ignores GTID_FLAGS.
    `is_mysql_8` holds for later versions too.
    """

    def __init__(self, version: str, data_dir: Path, flags: Sequence[str] = ()) -> None:
        self.version = version
        self.data_dir = data_dir.resolve()
        self.is_mariadb = version in tools.MARIADBS
        self.is_mysql_8 = not self.is_mariadb and version != "5.7"
        self.flags = [flag for flag in flags if not (self.is_mariadb and flag in GTID_FLAGS)]
        self.home = tools.mysql_home(version)
        self.port = free_port()
        self.process: subprocess.Popen[bytes] | None = None
        self._socket_dir: tempfile.TemporaryDirectory[str] | None = None

    def __enter__(self) -> "MySqlServer":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        """Returns once the server answers. A restart keeps the port."""
        if not (self.data_dir / "ibdata1").exists():
            # Without auto.cnf, each copy makes a server UUID of its own.
            skipped = shutil.ignore_patterns("auto.cnf")
            shutil.copytree(self._template(), self.data_dir, ignore=skipped, dirs_exist_ok=True)
        # A socket's path is limited to about 100 bytes, which the data folder may exceed.
        self._socket_dir = tempfile.TemporaryDirectory(prefix="inlet-mysql-")
        log = self.data_dir / "server.log"
        command = [
            *self._mysqld(self.data_dir),
            # A MariaDB that starts clears its temporary folder, so none may share one.
            f"--tmpdir={self.data_dir}",
            f"--bind-address={HOST}",
            f"--port={self.port}",
            f"--socket={self._socket_dir.name}/socket",
            *(["--mysqlx=OFF"] if self.is_mysql_8 else LIKE_MYSQL_8),
            "--server-id=1",
            "--log-bin=binlog",
            "--innodb-flush-log-at-trx-commit=0",
            "--sync-binlog=0",
            *self.flags,
        ]
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        try:
            self._wait_until_ready(self.process, log)
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        if self.process is not None:
            self.process.terminate()
            try:
                self.process.wait(STOP_SECONDS)
            except subprocess.TimeoutExpired:
                self.process.kill()
                self.process.wait()
            self.process = None
        if self._socket_dir is not None:
            self._socket_dir.cleanup()
            self._socket_dir = None

    def crash(self) -> None:
        """Leaves the binlog without its closing event. `start` recovers."""
        if self.process is not None:
            self.process.kill()
        self.stop()

    def client(self, program: str = "mysql") -> list[str]:
        """The command line of a client program, logged in as root."""
        path = str(self.home / "bin" / program)
        return [path, "--no-defaults", f"--host={HOST}", f"--port={self.port}", "--user=root"]

    def sql(self, text: str) -> str:
        """Runs statements in one session. Returns rows of tab-separated values, no header."""
        options = ["--batch", "--skip-column-names", "--default-character-set=utf8mb4"]
        finished = subprocess.run(
            [*self.client(), *options],
            input=text,
            capture_output=True,
            encoding="utf-8",
            check=False,
        )
        if finished.returncode != 0:
            raise MySqlError(finished.stderr.strip())
        return finished.stdout

    def _wait_until_ready(self, process: "subprocess.Popen[bytes]", log: Path) -> None:
        deadline = time.monotonic() + START_SECONDS
        while b"ready for connections" not in log.read_bytes():
            if process.poll() is not None or time.monotonic() > deadline:
                raise MySqlError(f"MySQL didn't start:\n{log.read_text()[-4000:]}")
            time.sleep(0.05)

    def _mysqld(self, data_dir: Path, program: str = "mysqld") -> list[str]:
        if self.is_mariadb:
            own = [
                f"--basedir={self.home / 'usr'}",
                "--innodb-log-file-size=16M",
                # Containers often forbid io_uring.
                "--innodb-use-native-aio=OFF",
            ]
        elif self.is_mysql_8:
            own = ["--collation-server=utf8mb4_0900_ai_ci"]
        else:
            own = [f"--lc-messages-dir={self.home / 'share/mysql'}", "--innodb-log-file-size=16M"]
        return [
            str(self.home / "bin" / program),
            "--no-defaults",
            f"--datadir={data_dir}",
            # conda-forge's build defaults to utf8mb3, unlike Oracle's, and MariaDB to latin1.
            "--character-set-server=utf8mb4",
            *own,
            *(["--user=root"] if os.geteuid() == 0 else []),
        ]

    def _template(self) -> Path:
        """An initialised data folder: copying one is much quicker than making one."""
        account = f"'{USER}'@'%'"
        statements = (
            f"CREATE USER {account} IDENTIFIED BY '{PASSWORD}';\n"
            f"GRANT {GRANTS} ON *.* TO {account};\n"
        )

        # The server refuses to start with another value than its data was made with.
        lasting = [flag for flag in self.flags if flag.startswith("--lower-case-table-names")]

        def initialise(directory: Path) -> None:
            with tempfile.NamedTemporaryFile("w", suffix=".sql") as script:
                if self.is_mariadb:
                    # Its installer runs without the grant tables.
                    script.write("FLUSH PRIVILEGES;\n")
                    command = [
                        *self._mysqld(directory, "mariadb-install-db"),
                        "--auth-root-authentication-method=normal",
                        "--skip-name-resolve",
                        "--skip-test-db",
                        f"--extra-file={script.name}",
                    ]
                else:
                    command = [
                        *self._mysqld(directory),
                        "--initialize-insecure",
                        "--skip-log-bin",
                        *(["--innodb-redo-log-capacity=8M"] if self.is_mysql_8 else []),
                        f"--init-file={script.name}",
                    ]
                script.write(statements)
                script.flush()
                tools.run_quietly(*command, *lasting)

        return tools.cached(
            f"mysql-data-{self.version}-{tools.fingerprint(statements, *lasting)}", initialise
        )
