"""A stand-in, on the loopback interface, for STS, a container's agent and an instance's service."""

import hashlib
import json
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

from . import sigv4
from .minio import Bucket
from .mysql import HOST

ARN = "arn:aws:iam::123456789012:role/lake"
# What a web identity or a container shows.
PROOF = "proof+s3cret"
# The keys that may assume the role.
USER_KEY, USER_SECRET = "user-key", "user-s3cret"
CONTAINER = "/container"
SESSION = "instance-session"
ROLES = "/latest/meta-data/iam/security-credentials/"


class AwsRoles:
    """Hands out the keys of `bucket`. These attributes may be set at any time:

    - `bucket`, and the `seconds` that its keys are said to last.
    - `refusals`: error codes with which STS answers its next requests.
    - `has_sessions`: whether the instance's service is of version 2, and no other.
    """

    def __init__(self, bucket: Bucket) -> None:
        self.bucket = bucket
        self.seconds = 3600
        self.refusals: list[str] = []
        self.has_sessions = True
        self.paths: list[str] = []
        self.forms: list[dict[str, str]] = []
        self._server = ThreadingHTTPServer((HOST, 0), self._handler())
        self.url = f"http://{HOST}:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def keys(self, token_name: str) -> dict[str, str]:
        return {
            "AccessKeyId": self.bucket.access_key,
            "SecretAccessKey": self.bucket.secret_key,
            token_name: self.bucket.session_token or "",
            "Expiration": f"{datetime.now(UTC) + timedelta(seconds=self.seconds):%FT%TZ}",
        }

    def _as_sts(self, headers: dict[str, str], body: bytes) -> tuple[int, str]:
        self.forms.append(form := dict(parse_qsl(body.decode())))
        is_proven = {
            "AssumeRoleWithWebIdentity": form.get("WebIdentityToken") == PROOF,
            "AssumeRole": _is_signed_by_user(headers, body),
        }[form["Action"]]
        if self.refusals or not is_proven or form["RoleArn"] != ARN:
            status, code = (400, self.refusals.pop(0)) if self.refusals else (403, "AccessDenied")
            return status, f"<ErrorResponse><Error><Code>{code}</Code></Error></ErrorResponse>"
        keys = "".join(f"<{k}>{v}</{k}>" for k, v in self.keys("SessionToken").items())
        return 200, f"<Response><Result><Credentials>{keys}</Credentials></Result></Response>"

    def _as_agent(self, path: str, headers: dict[str, str]) -> tuple[int, str]:
        keys = json.dumps(self.keys("Token"))
        if path == CONTAINER:
            return (200, keys) if headers.get("authorization") == PROOF else (401, "")
        if path == "/latest/api/token":
            has_life = "x-aws-ec2-metadata-token-ttl-seconds" in headers
            return (200, SESSION) if self.has_sessions and has_life else (404, "")
        if self.has_sessions and headers.get("x-aws-ec2-metadata-token") != SESSION:
            return 401, ""
        return {ROLES: (200, "lake\n"), f"{ROLES}lake": (200, keys)}.get(path, (404, ""))

    def _handler(self) -> type[BaseHTTPRequestHandler]:
        service = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                service.paths.append(self.path)
                headers = {name.lower(): value for name, value in self.headers.items()}
                body = self.rfile.read(int(headers.get("content-length", 0)))
                if self.command == "POST":
                    status, text = service._as_sts(headers, body)
                else:
                    status, text = service._as_agent(self.path, headers)
                self.send_response(status)
                self.send_header("Content-Length", str(len(text)))
                self.end_headers()
                self.wfile.write(text.encode())

            def do_PUT(self) -> None:
                self.do_GET()

            def do_POST(self) -> None:
                self.do_GET()

            def log_message(self, format: str, *arguments: object) -> None:
                pass

        return Handler


def _is_signed_by_user(headers: dict[str, str], body: bytes) -> bool:
    claim = sigv4.AUTHORIZATION.fullmatch(headers.get("authorization", ""))
    if not claim or headers["x-amz-content-sha256"] != hashlib.sha256(body).hexdigest():
        return False
    signed = {name: headers[name] for name in claim["names"].split(";")}
    right = sigv4.authorization("POST", "/", signed, USER_KEY, USER_SECRET, claim["scope"])
    return claim["key"] == USER_KEY and "/sts/" in right and right.endswith(claim["signature"])
