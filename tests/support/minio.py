"""A throwaway MinIO on the loopback interface, and its buckets. Standard library only."""

import base64
import hashlib
import itertools
import os
import subprocess
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import quote, urlencode, urlsplit
from xml.etree import ElementTree

from . import oss, sigv4, tools
from .faulty_proxy import FaultyProxy
from .mysql import HOST, free_port

RELEASE = "2025.01.20.14.49.07"
REGION = "us-east-1"
ACCESS_KEY = "inlet-test-key"
SECRET_KEY = "minio-s3cret-never-printed"
KMS_KEY_ID = "lake-key"

START_SECONDS = 180
REPLY_SECONDS = 120


class MinioError(RuntimeError):
    """The server didn't start, or refused a request."""


def program() -> Path:
    def install(directory: Path) -> None:
        tools.conda_install(directory, f"minio-server={RELEASE}")

    return tools.cached(f"minio-{RELEASE}", install) / "bin" / "minio"


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes

    def succeeded(self) -> "Reply":
        if self.status >= 300:
            raise MinioError(f"status {self.status}: {self.body.decode(errors='replace')}")
        return self

    def texts(self, tag: str) -> list[str]:
        """The text of each XML element of that name."""
        found = ElementTree.fromstring(self.body).iterfind(f".//{{*}}{tag}")
        return [element.text or "" for element in found]


class Minio:
    """`secrets` has the secret of each access key, temporary ones included."""

    def __init__(self, folder: Path) -> None:
        self.port = free_port()
        self.endpoint = f"http://{HOST}:{self.port}"
        self.secrets = {ACCESS_KEY: SECRET_KEY}
        self.process: subprocess.Popen[bytes] | None = None
        self._folder = folder
        self._numbers = itertools.count(1)

    def __enter__(self) -> "Minio":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        """Returns once the server answers. A restart keeps the port and the objects."""
        (self._folder / "data").mkdir(parents=True, exist_ok=True)
        log = self._folder / "server.log"
        command = [
            str(program()),
            "server",
            f"--address={HOST}:{self.port}",
            f"--console-address={HOST}:{free_port()}",
            f"--certs-dir={self._folder / 'certs'}",
            str(self._folder / "data"),
        ]
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(self._folder),
            "MINIO_ROOT_USER": ACCESS_KEY,
            "MINIO_ROOT_PASSWORD": SECRET_KEY,
            "MINIO_KMS_SECRET_KEY": f"{KMS_KEY_ID}:{base64.b64encode(bytes(32)).decode()}",
            "MINIO_UPDATE": "off",
            "MINIO_CALLHOME_ENABLE": "off",
            "MINIO_BROWSER": "off",
            # By default it derives a limit from the free memory, and throttles beyond it.
            "MINIO_API_REQUESTS_MAX": "4096",
            # The data is thrown away.
            "MINIO_API_ODIRECT": "off",
        }
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=environment
            )
        deadline = time.monotonic() + START_SECONDS
        try:
            while not self._is_ready():
                if self.process.poll() is not None or time.monotonic() > deadline:
                    raise MinioError(f"MinIO didn't start:\n{log.read_text()[-4000:]}")
                time.sleep(0.05)
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        if self.process is not None:
            self.process.kill()
            self.process.wait()
            self.process = None

    def new_bucket(self) -> "Bucket":
        bucket = Bucket(self, f"bucket{next(self._numbers)}", self.endpoint)
        bucket.request("PUT").succeeded()
        return bucket

    def proxy(self, delay: float = 0) -> FaultyProxy:
        return FaultyProxy(self.port, delay=delay, secrets=self.secrets)

    def _is_ready(self) -> bool:
        with suppress(OSError), closing(HTTPConnection(HOST, self.port, timeout=5)) as connection:
            connection.request("GET", "/minio/health/cluster")
            return connection.getresponse().status == 200
        return False


@dataclass(frozen=True)
class Bucket:
    """A bucket, with an address and credentials to reach it by. A prefix is plain text."""

    server: Minio
    name: str
    endpoint: str
    access_key: str = ACCESS_KEY
    secret_key: str = SECRET_KEY
    session_token: str | None = None
    # Whether `request` names it in the host, as OSS demands.
    is_in_host: bool = False
    _downloaded: dict[Path, str] = field(default_factory=dict, repr=False, compare=False)

    def url(self, path: str = "") -> str:
        return f"s3://{self.name}/{path}"

    def properties(self) -> dict[str, str]:
        """Paimon's catalog options."""
        token = {"s3.session.token": self.session_token} if self.session_token else {}
        return {
            "s3.endpoint": self.endpoint,
            "s3.access-key": self.access_key,
            "s3.secret-key": self.secret_key,
            "s3.path.style.access": "true",
            "s3.region": REGION,
            **token,
        }

    def oss_properties(self) -> dict[str, str]:
        """The same for `oss://`, which needs a proxy that acts as OSS."""
        return {
            "fs.oss.endpoint": self.endpoint.replace(HOST, oss.DOMAIN),
            "fs.oss.region": REGION,
            "fs.oss.accessKeyId": self.access_key,
            "fs.oss.accessKeySecret": self.secret_key,
        }

    def environment(self) -> dict[str, str]:
        token = {"AWS_SESSION_TOKEN": self.session_token} if self.session_token else {}
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": self.access_key,
            "AWS_SECRET_ACCESS_KEY": self.secret_key,
            "AWS_REGION": REGION,
            "AWS_EC2_METADATA_DISABLED": "true",
            **token,
        }

    def through(self, proxy: FaultyProxy) -> "Bucket":
        return replace(self, endpoint=proxy.endpoint)

    def temporary(self, seconds: int = 900) -> "Bucket":
        """The same bucket, with new credentials from STS. MinIO's shortest life is 900 s."""
        form = {"Action": "AssumeRole", "Version": "2011-06-15", "DurationSeconds": seconds}
        headers = {"content-type": "application/x-www-form-urlencoded"}
        reply = self._send("sts", "POST", "/", headers, urlencode(form).encode()).succeeded()
        tags = ("AccessKeyId", "SecretAccessKey", "SessionToken")
        key, secret, token = (reply.texts(tag)[0] for tag in tags)
        self.server.secrets[key] = secret
        return replace(self, access_key=key, secret_key=secret, session_token=token)

    def list_keys(self, prefix: str = "") -> list[str]:
        return list(self._versions(prefix))

    def read(self, key: str) -> bytes:
        return self.request("GET", key).succeeded().body

    def write(self, key: str, data: bytes) -> None:
        self.request("PUT", key, body=data).succeeded()

    def delete(self, *keys: str) -> None:
        for key in keys:
            self.request("DELETE", key).succeeded()

    def download(self, prefix: str, folder: Path) -> Path:
        """Makes `folder` hold just the objects under `prefix`/, fetching those that changed."""
        prefix = f"{prefix.rstrip('/')}/" if prefix else ""
        kept = set()
        for key, version in self._versions(prefix).items():
            # Hadoop and Arrow mark folders with empty objects.
            if key.endswith("/"):
                continue
            file = folder / key.removeprefix(prefix)
            if self._downloaded.get(file) != version or not file.exists():
                reply = self.request("GET", key)
                # A writer has deleted it since the listing.
                if reply.status == 404:
                    continue
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(reply.succeeded().body)
                self._downloaded[file] = version
            kept.add(file)
        for path in sorted(folder.rglob("*"), reverse=True):
            if path.is_file() and path not in kept:
                path.unlink()
            elif path.is_dir() and not any(path.iterdir()):
                path.rmdir()
        return folder

    def request(
        self,
        method: str,
        key: str = "",
        *,
        query: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        body: bytes = b"",
    ) -> Reply:
        """Sends one signed request, and never tries again."""
        target = quote(f"/{self.name}/{key}" if key else f"/{self.name}")
        if self.is_in_host:
            host = urlsplit(self.endpoint).netloc.replace(HOST, f"{self.name}.{oss.DOMAIN}")
            target, headers = quote(f"/{key}"), {**(headers or {}), "host": host}
        if query:
            target += f"?{urlencode(query, quote_via=quote)}"
        return self._send("s3", method, target, headers or {}, body)

    def _versions(self, prefix: str) -> dict[str, str]:
        """The ETag of each key."""
        versions: dict[str, str] = {}
        query = {"list-type": "2", "prefix": prefix}
        while True:
            page = self.request("GET", query=query).succeeded()
            versions.update(zip(page.texts("Key"), page.texts("ETag"), strict=True))
            if page.texts("IsTruncated") != ["true"]:
                return versions
            query["continuation-token"] = page.texts("NextContinuationToken")[0]

    def _send(
        self, service: str, method: str, target: str, headers: Mapping[str, str], body: bytes
    ) -> Reply:
        host = urlsplit(self.endpoint).netloc
        now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        signed = {
            "host": host,
            "x-amz-date": now,
            "x-amz-content-sha256": hashlib.sha256(body).hexdigest(),
            **({"x-amz-security-token": self.session_token} if self.session_token else {}),
            **{name.lower(): value for name, value in headers.items()},
        }
        scope = f"{now[:8]}/{REGION}/{service}/aws4_request"
        proof = sigv4.authorization(method, target, signed, self.access_key, self.secret_key, scope)
        with closing(HTTPConnection(host, timeout=REPLY_SECONDS)) as connection:
            connection.request(method, target, body or None, {**signed, "authorization": proof})
            response = connection.getresponse()
            return Reply(response.status, response.read())
