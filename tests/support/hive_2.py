"""Makes a metastore look like Hive 2.1's, which lacks the newer calls."""

import socket
import threading
from contextlib import suppress

from .mysql import HOST

NEWER_CALLS = (b"get_catalogs", b"get_table_req", b"get_table_objects_by_name_req")


class WithoutNewerCalls:
    """Relays `uri` to the server, and misspells those calls. The server itself refuses them."""

    def __init__(self, server_port: int) -> None:
        self.refused = 0
        self._server_port = server_port
        self._listener = socket.create_server((HOST, 0))
        self.uri = f"thrift://{HOST}:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                server = socket.create_connection((HOST, self._server_port))
                for ends in ((client, server), (server, client)):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source: socket.socket, target: socket.socket) -> None:
        with suppress(OSError), source:
            while piece := source.recv(1 << 16):
                for name in NEWER_CALLS:
                    self.refused += name in piece
                    piece = piece.replace(name, name.upper())
                target.sendall(piece)
            target.shutdown(socket.SHUT_WR)
