"""A stand-in, on the loopback interface, for the service that gives an ECS instance its key."""

import json
import threading
from collections.abc import Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .mysql import HOST

ROLE = "lake-writer"
FOLDER = "/latest/meta-data/Ram/security-credentials/"


class EcsMetadata:
    """`key` may be replaced at any time. `paths` are those that were asked for."""

    def __init__(self, key: Mapping[str, str]) -> None:
        self.key = key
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
                body = {FOLDER: ROLE, FOLDER + ROLE: key}.get(self.path, "").encode()
                self.send_response(200 if body else 404)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, format: str, *arguments: object) -> None:
                pass

        return Handler
