"""A stand-in, on the loopback interface, for the service that gives an ECS instance its key."""

import json
import threading
from collections.abc import Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .mysql import HOST

ROLE = "lake-writer"
FOLDER = "/latest/meta-data/Ram/security-credentials/"
TOKEN = "instance-session"


class EcsMetadata:
    """`key` and `is_hardened` may be replaced at any time. `paths` are those that were read."""

    def __init__(self, key: Mapping[str, str]) -> None:
        self.key = key
        self.is_hardened = False
        self.paths: list[str] = []
        self._server = ThreadingHTTPServer((HOST, 0), self._handler())
        self.url = f"http://{HOST}:{self._server.server_port}{FOLDER}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def _handler(self) -> type[BaseHTTPRequestHandler]:
        service = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                service.paths.append(self.path)
                key = json.dumps({**service.key, "Code": "Success"})
                body = {FOLDER: ROLE, FOLDER + ROLE: key}.get(self.path, "")
                if service.is_hardened and self.headers["X-aliyun-ecs-metadata-token"] != TOKEN:
                    self._answer(403, "")
                else:
                    self._answer(200 if body else 404, body)

            def do_PUT(self) -> None:
                life = int(self.headers.get("X-aliyun-ecs-metadata-token-ttl-seconds", 0))
                is_right = self.path == "/latest/api/token" and 1 <= life <= 21600
                self._answer(*((200, TOKEN) if service.is_hardened and is_right else (404, "")))

            def _answer(self, status: int, body: str) -> None:
                self.send_response(status)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body.encode())

            def log_message(self, format: str, *arguments: object) -> None:
                pass

        return Handler
