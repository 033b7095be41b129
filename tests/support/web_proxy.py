"""A company's HTTP proxy, which reaches only ports of the loopback interface."""

import asyncio
import base64
import socket
import threading
from contextlib import suppress
from urllib.parse import quote, urlsplit

from .http_wire import Message, read_body, read_head, read_reply
from .mysql import HOST

USER, PASSWORD = "me", "proxy@s3cret"
LOGIN = f"Basic {base64.b64encode(f'{USER}:{PASSWORD}'.encode()).decode()}"


class WebProxy:
    """Like Squid, it opens tunnels only to `tls_ports`. `asked` has each method and target."""

    def __init__(self) -> None:
        self.tls_ports: set[int] = set()
        self.asked: list[tuple[str, str]] = []
        self._listener = socket.create_server((HOST, 0))
        self.address = f"{HOST}:{self._listener.getsockname()[1]}"
        self.url = f"http://{USER}:{quote(PASSWORD)}@{self.address}"
        self._ready = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()), daemon=True)
        self._thread.start()
        self._ready.wait()

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()

    async def _serve(self) -> None:
        self._loop, self._closing = asyncio.get_running_loop(), asyncio.Event()
        server = await asyncio.start_server(self._relay, sock=self._listener)
        self._ready.set()
        await self._closing.wait()
        server.close()

    async def _relay(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
            while True:
                request = await read_head(reader)
                await read_body(reader, request)
                method, target, _ = request.first_line
                self.asked.append((method, target))
                if request.headers.pop("proxy-authorization", None) != LOGIN:
                    reply = Message.reply(407, "text/plain", b"")
                elif method != "CONNECT":
                    reply = await _forward(request)
                elif (port := int(target.rpartition(":")[2])) in self.tls_ports:
                    back, on = await asyncio.open_connection(HOST, port)
                    writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
                    await asyncio.gather(_copy(reader, on), _copy(back, writer))
                    break
                else:
                    reply = Message.reply(403, "text/plain", b"")
                writer.write(reply.head + reply.body)
        writer.close()


async def _forward(request: Message) -> Message:
    method, target, version = request.first_line
    url = urlsplit(target)
    if url.scheme != "http":
        return Message.reply(400, "text/plain", b"")
    path = target.removeprefix(f"http://{url.netloc}")
    passed = Message.of(f"{method} {path} {version}", request.headers, request.body)
    reader, writer = await asyncio.open_connection(HOST, url.port)
    try:
        writer.write(passed.head + passed.body)
        return await read_reply(reader, method)
    finally:
        writer.close()


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while piece := await reader.read(1 << 16):
            writer.write(piece)
    finally:
        writer.close()
