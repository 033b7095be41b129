"""Paimon's own REST catalog server, on the loopback interface. Standard library only."""

import itertools
import json
import os
import socket
import subprocess
import time
from collections.abc import Mapping
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from . import oracle, tools
from .minio import Bucket
from .mysql import HOST, free_port

# The newest whose server is published. It's the first with tags.
VERSION = "1.4.2"
NAME = "lake"
PREFIX = "catalog-1"
REGION = "cn-hangzhou"
BEARER = "bearer-s3cret"

START_SECONDS = 180


class RestError(RuntimeError):
    """The server didn't start, or refused a request."""


def classpath() -> str:
    paimon = [
        f"org.apache.paimon:paimon-bundle:{VERSION}",
        f"org.apache.paimon:paimon-core:{VERSION}:tests",
    ]
    web = "com.squareup.okhttp3:mockwebserver:4.12.0"
    jars = tools.maven_classpath("paimon-rest", web, alone=[*paimon, *oracle.LIBRARIES])
    sources = ("rest-server/*.java", "fluss-oracle/Tethered.java")
    s3 = tools.maven_classpath("paimon-s3", alone=[oracle.S3_PLUGIN])
    return os.pathsep.join([str(oracle.compiled("rest-server", jars, *sources)), jars, s3])


class RestCatalog:
    """Takes a bearer token and each of DLF's signatures.

    Its tables are in `warehouse`, or else in a bucket, for which it hands out credentials.
    """

    def __init__(self, folder: Path, bucket: Bucket | None = None) -> None:
        self.port = free_port()
        self.uri = f"http://{HOST}:{self.port}"
        self.warehouse = folder / NAME
        self._folder = folder
        self._numbers = itertools.count(1)
        self._process: subprocess.Popen[bytes] | None = None
        self._settings: dict[str, Any] = {
            "port": self.port,
            "name": NAME,
            "folder": self.warehouse.as_uri(),
            "defaults": {
                "prefix": PREFIX,
                "header.X-From-Server": "yes",
                "table-default.snapshot.time-retained": "2h",
            },
            "overrides": {"data-token.enabled": "true"} if bucket else {},
            "region": REGION,
            "bearer": BEARER,
            "keys": [],
            # For a signer that the server's own version lacks.
            "newestJars": oracle.jars(oracle.VERSIONS[-1]).split(os.pathsep),
        }
        if bucket:
            self._settings["storage"] = {"warehouse": bucket.url(NAME), **bucket.properties()}
            self.hand_out(bucket)

    def __enter__(self) -> "RestCatalog":
        self._change()
        java = [tools.java(), *oracle.QUICK_START, "-Xmx1g", f"-Djava.io.tmpdir={self._folder}"]
        command = [*java, "-classpath", classpath(), "Tethered", "RestServer", "settings.json"]
        env = {**os.environ, "LC_ALL": "C.UTF-8", "AWS_EC2_METADATA_DISABLED": "true"}
        log = self._folder / "server.log"
        with log.open("wb") as out:
            # It ends when this pipe closes, however we end.
            self._process = subprocess.Popen(
                command, cwd=self._folder, stdin=subprocess.PIPE, stdout=out, stderr=out, env=env
            )
        deadline = time.monotonic() + START_SECONDS
        while not self._listens():
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.__exit__()
                raise RestError(f"the REST catalog didn't start:\n{log.read_text()[-4000:]}")
            time.sleep(0.1)
        return self

    def __exit__(self, *_: object) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.communicate()
            self._process = None

    @property
    def pid(self) -> int:
        assert self._process is not None
        return self._process.pid

    def options(self) -> dict[str, str]:
        """Paimon's catalog options, with the bearer token."""
        place = {"metastore": "rest", "uri": self.uri, "warehouse": NAME}
        return {**place, "token.provider": "bear", "token": BEARER}

    def new_key(self, temporary: bool = False) -> dict[str, str]:
        """A key for DLF's signatures, as in a token file."""
        number = next(self._numbers)
        key = {"AccessKeyId": f"key{number}", "AccessKeySecret": f"dlf-s3cret-{number}"}
        if temporary:
            key["SecurityToken"] = f"sts-s3cret-{number}"
        self._change(keys=[*self._settings["keys"], key])
        return key

    def revoke(self, key: Mapping[str, str]) -> None:
        self._change(keys=[other for other in self._settings["keys"] if other != key])

    def hand_out(
        self,
        bucket: Bucket,
        seconds: float = 7200,
        *,
        as_oss: bool = False,
        more: Mapping[str, str] | None = None,
    ) -> None:
        """Storage tokens have these credentials from now on, and say that they last so long.

        With `as_oss`, the tables' paths and the tokens are spelled as for OSS.
        """
        token = {**(bucket.oss_properties() if as_oss else bucket.properties()), **(more or {})}
        self._change(token=token, tokenMillis=int(seconds * 1000), asOss=as_oss)

    def lack(self, call: str | None) -> None:
        """Acts as a server without one kind of call on a table, such as `tags`."""
        self._change(lacks=call)

    def override(self, options: Mapping[str, str]) -> None:
        """Its answers give every table these options, which no schema's file has."""
        self._change(tableOptions=options)

    def request(self, method: str, path: str, body: object = None) -> Any:
        """`path` follows the prefix."""
        with closing(HTTPConnection(HOST, self.port, timeout=START_SECONDS)) as connection:
            headers = {"Authorization": f"Bearer {BEARER}"}
            text = None if body is None else json.dumps(body)
            connection.request(method, f"/v1/{PREFIX}/{path}", text, headers)
            reply = connection.getresponse()
            answer = reply.read()
        if reply.status != 200:
            raise RestError(f"status {reply.status}: {answer.decode(errors='replace')}")
        return json.loads(answer) if answer else None

    def _change(self, **settings: object) -> None:
        self._settings.update(settings)
        self._folder.mkdir(exist_ok=True)
        draft = self._folder / "settings.new"
        draft.write_text(json.dumps(self._settings))
        draft.replace(self._folder / "settings.json")

    def _listens(self) -> bool:
        with socket.socket() as client:
            return client.connect_ex((HOST, self.port)) == 0
