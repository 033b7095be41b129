"""A proxy that makes a test's server look like one that can't be had, by changing its packets."""

import socket
import threading
import zlib
from collections.abc import Callable
from contextlib import suppress

from .mysql import HOST

# Returns what the client gets in place of one of the server's packets, or None to leave it out.
Rewrite = Callable[[bytes], bytes | None]

_QUERY_EVENT = 2
# Offsets in a packet of the binlog, which has one byte before the event.
_KIND, _SIZE, _STATUS_SIZE, _STATUS = 5, 10, 31, 33


class Disguise:
    """Relays `port` to the server, for clients without TLS. `changes` counts changed packets.

    In queries, each key of `aliases` is replaced by its value, which must be as long.
    """

    def __init__(self, server_port: int, rewrite: Rewrite) -> None:
        self.changes = 0
        self.aliases: dict[bytes, bytes] = {}
        self._server_port = server_port
        self._rewrite = rewrite
        self._listener = socket.create_server((HOST, 0))
        self.port: int = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._relay, args=(client,), daemon=True).start()

    def _relay(self, client: socket.socket) -> None:
        with (
            client,
            suppress(OSError),
            socket.create_connection((HOST, self._server_port)) as server,
            server.makefile("rb") as packets,
        ):
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._forward, args=(client, server), daemon=True).start()
            left_out = 0
            while len(header := packets.read(4)) == 4:
                packet, number = packets.read(_number(header, 0, 3)), header[3]
                # Each answer numbers its packets from 1.
                left_out = 0 if number == 1 else left_out
                changed = self._rewrite(packet)
                self.changes += changed != packet
                if changed is None:
                    left_out += 1
                else:
                    size = len(changed).to_bytes(3, "little")
                    client.sendall(size + bytes([(number - left_out) % 256]) + changed)
            client.shutdown(socket.SHUT_RDWR)

    def _forward(self, client: socket.socket, server: socket.socket) -> None:
        with suppress(OSError):
            while data := client.recv(65536):
                for name, alias in self.aliases.items():
                    data = data.replace(name, alias)
                server.sendall(data)
        with suppress(OSError):
            server.shutdown(socket.SHUT_RDWR)


def greeting_as(version: str) -> Rewrite:
    def rewrite(packet: bytes) -> bytes:
        is_greeting = packet.startswith(b"\x0a") and packet.endswith(b"_password\0")
        return b"\x0a" + version.encode() + packet[packet.index(0) :] if is_greeting else packet

    return rewrite


def without_rows_that_have(text: str) -> Rewrite:
    return lambda packet: None if text.encode() in packet and not _is_event(packet) else packet


def status_variables(change: Callable[[bytes], bytes]) -> Rewrite:
    """Changes the status variables of each logged statement, which must keep their length."""

    def rewrite(packet: bytes) -> bytes:
        if not (_is_event(packet) and packet[_KIND] == _QUERY_EVENT):
            return packet
        end = _STATUS + _number(packet, _STATUS_SIZE, 2)
        event = packet[1:_STATUS] + change(packet[_STATUS:end]) + packet[end:-4]
        return b"\0" + event + zlib.crc32(event).to_bytes(4, "little")

    return rewrite


def _is_event(packet: bytes) -> bool:
    return len(packet) > _STATUS and packet[0] == 0 and _number(packet, _SIZE, 4) == len(packet) - 1


def _number(data: bytes, at: int, size: int) -> int:
    return int.from_bytes(data[at : at + size], "little")
