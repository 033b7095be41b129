"""HTTP/1.1 messages, read so that they can be passed on as they came. Standard library only."""

from asyncio import StreamReader
from dataclasses import dataclass
from http import HTTPStatus


@dataclass
class Message:
    """`headers` has lower-case names. `body` keeps the framing of its chunks."""

    head: bytes
    first_line: list[str]
    headers: dict[str, str]
    body: bytes = b""

    @classmethod
    def of_head(cls, head: bytes) -> "Message":
        first, *lines = head[:-4].decode("latin-1").split("\r\n")
        headers: dict[str, str] = {}
        for line in lines:
            name, _, value = line.partition(":")
            name, value = name.lower(), value.strip()
            headers[name] = f"{headers[name]},{value}" if name in headers else value
        return cls(head, first.split(" ", 2), headers)

    @classmethod
    def of(cls, first_line: str, headers: dict[str, str], body: bytes) -> "Message":
        lines = [first_line, *(f"{name}: {value}" for name, value in headers.items()), "", ""]
        return cls("\r\n".join(lines).encode("latin-1"), first_line.split(" ", 2), headers, body)

    @classmethod
    def reply(cls, status: int, content_type: str, body: bytes) -> "Message":
        headers = {"content-type": content_type, "content-length": str(len(body))}
        return cls.of(f"HTTP/1.1 {status} {HTTPStatus(status).phrase}", headers, body)

    @property
    def status(self) -> int:
        return int(self.first_line[1])

    @property
    def is_last(self) -> bool:
        """Whether the connection ends after it."""
        return self.headers.get("connection", "").lower() == "close"


async def read_head(stream: StreamReader) -> Message:
    return Message.of_head(await stream.readuntil(b"\r\n\r\n"))


async def read_body(stream: StreamReader, message: Message) -> None:
    if "chunked" not in message.headers.get("transfer-encoding", ""):
        message.body = await stream.readexactly(int(message.headers.get("content-length", 0)))
        return
    parts = [await stream.readuntil(b"\r\n")]
    while size := int(parts[-1].split(b";")[0], 16):
        parts += [await stream.readexactly(size + 2), await stream.readuntil(b"\r\n")]
    # Trailers, up to an empty line.
    while parts[-1] != b"\r\n":
        parts.append(await stream.readuntil(b"\r\n"))
    message.body = b"".join(parts)


async def read_reply(stream: StreamReader, method: str) -> Message:
    while (reply := await read_head(stream)).status < 200:
        pass
    if method == "HEAD" or reply.status in (204, 304):
        return reply
    if "content-length" in reply.headers or "transfer-encoding" in reply.headers:
        await read_body(stream, reply)
    else:
        reply.body = await stream.read()
        reply.headers["connection"] = "close"
    return reply
