"""An HTTP proxy in front of a test's server, which counts requests and fails on demand.

It passes each request on byte for byte, Host included, so signatures hold. Standard library only.
"""

import asyncio
import hashlib
import random
import re
import resource
import socket
import threading
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from urllib.parse import parse_qsl, quote, unquote, urlencode

from . import oss, sigv4
from .http_wire import Message, read_body, read_head, read_reply
from .mysql import HOST
from .waiting import wait_until

CONDITIONS = ("if-none-match", "if-match")
# Each connection takes two files.
OPEN_FILES = 4096


class Fault(Enum):
    # The server never sees these.
    ERROR = auto()
    SLOW_DOWN = auto()
    TOO_MANY_REQUESTS = auto()
    HANG = auto()
    # The server carries these out.
    LOST_REPLY = auto()
    ERROR_AFTERWARDS = auto()
    CUT_BODY = auto()
    # Twice, and the client gets the second answer.
    REPEAT = auto()
    # The server gets it on release, even if the client has given up by then.
    HOLD = auto()


INTERNAL_ERROR = oss.error(500, "InternalError", "We encountered an internal error. Try again.")
REFUSALS = {
    Fault.ERROR: INTERNAL_ERROR,
    Fault.SLOW_DOWN: oss.error(503, "SlowDown", "Please reduce your request rate."),
    Fault.TOO_MANY_REQUESTS: oss.error(429, "TooManyRequests", "Please reduce your request rate."),
}
NOT_IMPLEMENTED = oss.error(501, "NotImplemented", "A header implies what isn't implemented.")


@dataclass
class Request:
    """As the client sent it, with `path` decoded. Only a POST's body is kept.

    `status` is what the client was told, and `server_status` what the server said, if anything.
    """

    method: str
    path: str
    query: dict[str, str]
    headers: dict[str, str]
    body: bytes
    at: float = field(default_factory=time.monotonic)
    fault: Fault | None = None
    status: int | None = None
    server_status: int | None = None

    @property
    def kind(self) -> str:
        """The method, or LIST for a listing of a bucket."""
        return "LIST" if self.query.get("list-type") == "2" else self.method


@dataclass(eq=False)
class Rule:
    """`hits` are the requests that it has struck."""

    fault: Fault
    kind: re.Pattern[str]
    path: re.Pattern[str]
    times: int | None
    skip: int
    probability: float
    dice: random.Random
    loop: asyncio.AbstractEventLoop
    hits: list[Request] = field(default_factory=list)
    released: asyncio.Event = field(default_factory=asyncio.Event)

    def wait(self, hits: int = 1) -> None:
        wait_until(lambda: len(self.hits) >= hits, f"{hits} requests to meet {self.fault.name}")

    def release(self) -> None:
        """Ends the rule, and lets go of the requests that it holds."""
        self.times = 0
        self.loop.call_soon_threadsafe(self.released.set)

    def strikes(self, request: Request) -> bool:
        if self.times is not None and len(self.hits) >= self.times:
            return False
        if not (self.kind.fullmatch(request.kind) and self.path.search(request.path)):
            return False
        if self.skip:
            self.skip -= 1
            return False
        return self.dice.random() < self.probability


class _Upstream:
    """The connection to the server that one connection of a client uses."""

    def __init__(self, port: int) -> None:
        self._port = port
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def ask(self, message: Message) -> Message:
        if self._streams is None or self._streams[0].at_eof() or self._streams[1].is_closing():
            self.close()
            self._streams = await asyncio.open_connection(HOST, self._port)
        reader, writer = self._streams
        # Not drained: the server may refuse without reading the body.
        writer.write(message.head + message.body)
        reply = await read_reply(reader, message.first_line[0])
        if reply.is_last:
            self.close()
        return reply

    def close(self) -> None:
        if self._streams is not None:
            self._streams[1].transport.abort()
            self._streams = None


class FaultyProxy:
    """Relays `port` to the server. These attributes may be set at any time:

    - `delay`: seconds added to each request.
    - `ignore_conditions`: a conditional write overwrites.
    - `refuse_conditions`: a conditional write is refused.
    - `ignore_ranges`: a read gives the whole object.
    - `oss`: it acts as Alibaba's documents say, for the hosts `BUCKET.oss.localhost`.
    - `page_size`: the most keys in one page of a listing.
    - `retry_after`: that header's value, in the refusals that rules make.

    Some change requests, and sign them again with `secrets`, by access key. That can't
    be done for a body whose chunks are signed, as those of Java's uploads are.
    """

    def __init__(
        self, server_port: int, *, delay: float = 0, secrets: Mapping[str, str] | None = None
    ) -> None:
        self.delay = delay
        self.ignore_conditions = False
        self.refuse_conditions = False
        self.ignore_ranges = False
        self.oss = False
        self.retry_after: str | None = None
        self.page_size: int | None = None
        self.requests: list[Request] = []
        self.connections = 0
        self._server_port = server_port
        self._secrets = {} if secrets is None else secrets
        self._rules: list[Rule] = []
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < OPEN_FILES and not 0 <= hard < OPEN_FILES:
            resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, hard))
        # With the protocol named, asyncio turns Nagle's algorithm off.
        self._listener = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
        self._listener.bind((HOST, 0))
        self._listener.listen(OPEN_FILES)
        self.port: int = self._listener.getsockname()[1]
        self.endpoint = f"http://{HOST}:{self.port}"
        self._loop = asyncio.new_event_loop()
        self._closing = asyncio.Event()
        self._thread = threading.Thread(
            target=self._loop.run_until_complete, args=(self._serve(),), daemon=True
        )
        self._thread.start()

    def inject(
        self,
        fault: Fault,
        kind: str = ".*",
        path: str = "",
        *,
        times: int | None = None,
        skip: int = 0,
        probability: float | None = None,
        seed: int = 0,
    ) -> Rule:
        """Strikes requests whose whole kind, and part of whose path, match these patterns.

        After `skip` matches it strikes `times` more: by default one, or with a `probability` any
        number. Of several rules, the oldest that strikes wins.
        """
        if probability is None:
            probability, times = 1, 1 if times is None else times
        patterns = re.compile(kind), re.compile(path)
        rule = Rule(fault, *patterns, times, skip, probability, random.Random(seed), self._loop)
        self._rules.append(rule)
        return rule

    def heal(self) -> None:
        """Releases every rule."""
        rules, self._rules = self._rules, []
        for rule in rules:
            rule.release()

    def counts(self, path: str = "", since: int = 0) -> Counter[str]:
        """Counts by kind. `since` is an earlier length of `requests`."""
        matches = re.compile(path).search
        return Counter(request.kind for request in self.requests[since:] if matches(request.path))

    def close(self) -> None:
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._closing.set)
            self._thread.join()
            self._loop.close()

    async def _serve(self) -> None:
        server = await asyncio.start_server(self._relay, sock=self._listener, backlog=OPEN_FILES)
        await self._closing.wait()
        server.close()
        while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    async def _relay(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.connections += 1
        upstream = _Upstream(self._server_port)
        try:
            # A server that is down shows as a dropped connection.
            with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
                while await self._exchange(reader, writer, upstream):
                    await writer.drain()
        finally:
            upstream.close()
            writer.close()

    async def _exchange(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, upstream: _Upstream
    ) -> bool:
        """Deals with one request. Returns whether the connection goes on."""
        message = await read_head(reader)
        if message.headers.get("expect", "").lower() == "100-continue":
            writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        await read_body(reader, message)
        request = self._record(message)
        if rule := next((rule for rule in self._rules if rule.strikes(request)), None):
            request.fault = rule.fault
            rule.hits.append(request)
            if rule.fault is Fault.HOLD:
                await rule.released.wait()
        if self.delay:
            await asyncio.sleep(self.delay)

        fault = request.fault
        if fault is Fault.HANG:
            await reader.read()
            return False
        if fault in REFUSALS:
            reply = REFUSALS[fault]
            if self.retry_after:
                headers = {**reply.headers, "retry-after": self.retry_after}
                reply = Message.of(" ".join(reply.first_line), headers, reply.body)
        else:
            reply = await self._forward(message, request, upstream)
        if fault is Fault.REPEAT:
            reply = await self._forward(message, request, upstream)
        if fault is Fault.LOST_REPLY:
            return False
        if fault is Fault.ERROR_AFTERWARDS:
            reply = INTERNAL_ERROR
        request.status = reply.status
        body = b"" if request.method == "HEAD" else reply.body
        if fault is Fault.CUT_BODY:
            # A reply without a body loses the end of its head.
            writer.write(reply.head + body[: len(body) // 2] if body else reply.head[:10])
            return False
        writer.write(reply.head + body)
        return not (message.is_last or reply.is_last)

    def _record(self, message: Message) -> Request:
        method, target, _ = message.first_line
        path, _, query = target.partition("?")
        pairs = dict(parse_qsl(query, keep_blank_values=True)) if query else {}
        body = message.body if method == "POST" else b""
        self.requests.append(
            request := Request(method, unquote(path), pairs, message.headers, body)
        )
        return request

    async def _forward(self, message: Message, request: Request, upstream: _Upstream) -> Message:
        """Asks the server, as the kind of store that the proxy stands for."""
        if self.oss and (refusal := oss.refusal(message)):
            return refusal
        target, headers, body = message.first_line[1], dict(message.headers), message.body
        is_write, page_size = request.method in ("PUT", "POST"), self.page_size
        if self.refuse_conditions and is_write and any(name in headers for name in CONDITIONS):
            return NOT_IMPLEMENTED
        if bucket := oss.bucket_in(headers):
            target, headers["host"] = f"/{bucket}{target}", f"{HOST}:{self.port}"
        if self.oss:
            page_size = page_size or (None if "max-keys" in request.query else oss.PAGE_SIZE)
            if is_write and headers.get(oss.FORBID_OVERWRITE) == "true":
                headers["if-none-match"] = "*"
            if request.method == "POST" and (body := oss.with_own_tags(body)) != message.body:
                headers["x-amz-content-sha256"] = hashlib.sha256(body).hexdigest()
        if self.ignore_conditions and is_write:
            headers = {name: value for name, value in headers.items() if name not in CONDITIONS}
        if page_size and request.kind == "LIST":
            size = min(page_size, int(request.query.get("max-keys", page_size)))
            query = urlencode({**request.query, "max-keys": size}, quote_via=quote)
            target = f"{target.partition('?')[0]}?{query}"
        reply = await upstream.ask(self._changed(message, target, headers, body))
        is_whole = self.ignore_ranges or (self.oss and oss.is_range_ignored(headers, reply))
        if is_whole and "range" in headers:
            del headers["range"]
            reply = await upstream.ask(self._changed(message, target, headers, body))
        request.server_status = reply.status
        return oss.answer(message, reply) if self.oss else reply

    def _changed(
        self, message: Message, target: str, headers: dict[str, str], body: bytes
    ) -> Message:
        """Signs the request again. A signature that was wrong stays wrong."""
        if (target, headers) == (message.first_line[1], message.headers):
            return message
        method, old_target, version = message.first_line
        claim = sigv4.AUTHORIZATION.fullmatch(message.headers.get("authorization", ""))
        if claim and (secret := self._secrets.get(claim["key"])):

            def sign(target: str, headers: Mapping[str, str], secret: str) -> str:
                names = claim["names"].split(";")
                signed = {name: headers[name] for name in names if name in headers}
                key, scope = claim["key"], claim["scope"]
                return sigv4.authorization(method, target, signed, key, secret, scope)

            right = sign(old_target, message.headers, secret).endswith(claim["signature"])
            headers["authorization"] = sign(target, headers, secret if right else "wrong")
        return Message.of(f"{method} {target} {version}", headers, body)
