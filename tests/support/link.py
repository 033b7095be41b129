"""A network link to a test's server, which can be slow, cut, silent or rerouted."""

import socket
import threading
import time
from contextlib import suppress

from .mysql import HOST


class Link:
    """Relays `port` to the server. Limits and counts apply to what the server sends."""

    def __init__(self, server_port: int) -> None:
        self.bytes_per_second: int | None = None
        self.received = 0
        self.cuts = 0
        self.connections = 0
        # The first piece that has one of these is lost, with its connection.
        self.to_lose: set[bytes] = set()
        self._server_port = server_port
        self._cut_at: int | None = None
        self._to_damage: bytes | None = None
        self._sockets: list[socket.socket] = []
        self._silent: set[socket.socket] = set()
        self._lock = threading.Lock()
        self._listener = socket.create_server((HOST, 0))
        self.port: int = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def cut_after(self, more_bytes: int) -> None:
        """Drops every connection once, most likely in the middle of a packet."""
        with self._lock:
            self._cut_at = self.received + more_bytes

    def damage(self, text: bytes | None) -> None:
        """Flips a bit of `text` each time that it passes in one piece. None ends that."""
        self._to_damage = text

    def go_silent(self) -> None:
        """The present connections stay open, and deliver nothing more. New ones work."""
        self._silent.update(self._sockets)

    def redirect(self, server_port: int) -> None:
        """Drops every connection, and sends new ones to another server, as a failover does."""
        self._server_port = server_port
        _hang_up(*self._sockets)

    def close(self) -> None:
        _hang_up(self._listener, *self._sockets)
        self._listener.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                self.connections += 1
                threading.Thread(target=self._relay, args=(client,), daemon=True).start()

    def _relay(self, client: socket.socket) -> None:
        with (
            client,
            suppress(ConnectionError),
            socket.create_connection((HOST, self._server_port)) as server,
        ):
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._sockets.append(end)
            requests = threading.Thread(target=_forward, args=(client, server), daemon=True)
            requests.start()
            with suppress(OSError):
                while data := server.recv(4096):
                    if client in self._silent:
                        continue
                    if lost := {text for text in set(self.to_lose) if text in data}:
                        self.to_lose -= lost
                        break
                    allowed = self._admit(len(data))
                    client.sendall(self._with_damage(data[:allowed]))
                    if allowed < len(data):
                        _hang_up(*self._sockets)
                        break
            if client not in self._silent:
                _hang_up(client, server)
            requests.join()

    def _with_damage(self, data: bytes) -> bytes:
        if not ((text := self._to_damage) and text in data):
            return data
        return data.replace(text, bytes([text[0] ^ 1]) + text[1:], 1)

    def _admit(self, size: int) -> int:
        """Returns how many of `size` bytes pass before a cut. All connections share the rate."""
        with self._lock:
            if rate := self.bytes_per_second:
                time.sleep(size / rate)
            if self._cut_at is not None and self.received + size > self._cut_at:
                size, self._cut_at = self._cut_at - self.received, None
                self.cuts += 1
            self.received += size
            return size


def _forward(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)
    _hang_up(source, target)


def _hang_up(*ends: socket.socket) -> None:
    for end in ends:
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
