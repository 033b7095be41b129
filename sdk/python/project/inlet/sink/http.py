"""A blocking HTTP and HTTPS client over `wasi:http`, to the hosts that `allow.hosts` lists.

Any status is an answer, and no redirect is followed. A denied or invalid request and a bad
certificate raise `Fatal`, and network faults `Retry`. No message holds a URL's path or query, or a
header's value.
"""

import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from urllib.parse import SplitResult, urlsplit

from componentize_py_types import Err, Ok
from wit_world.imports import monotonic_clock, outgoing_handler, poll, streams
from wit_world.imports import wasi_http_types as wit

from ._errors import Fatal, Retry, SinkError
from ._sink import Sink

_READ_BYTES = 64 * 1024


@dataclass(frozen=True)
class Response:
    status: int
    headers: dict[str, str]
    """The names are in lower case."""
    body: bytes
    is_complete: bool
    """False when the body passes the limit, or breaks off, or the time runs out."""


def request(
    method: str,
    url: str,
    body: bytes = b"",
    headers: Mapping[str, str] | None = None,
    *,
    timeout: float | None = None,
    response_limit: int = 1 << 20,
) -> Response:
    """`timeout` is in seconds, for the whole exchange. By default it's half of the call's."""
    seconds = Sink.timeout / 2 if timeout is None else timeout
    deadline = time.monotonic() + seconds
    address = urlsplit(url)
    if address.scheme not in ("http", "https") or not address.hostname or "@" in address.netloc:
        raise Fatal("a URL must start with http:// or https:// and a host, with no user")
    # The stack drops each resource before its parent, as WASI asks.
    with ExitStack() as resources:
        head = _head(method, address, headers or {}, len(body))
        outgoing = head.body()
        # The host's own limits mustn't come before the caller's.
        options, nanoseconds = wit.RequestOptions(), max(int(seconds * 1e9), 0)
        options.set_first_byte_timeout(nanoseconds)
        options.set_between_bytes_timeout(nanoseconds)
        try:
            pending = resources.enter_context(outgoing_handler.handle(head, options))
        except Err as error:
            raise _failure(address, error.value) from None
        answered = resources.enter_context(pending.subscribe())
        # If this fails, the answer says why. A server may also refuse before it has read it all.
        if _write(outgoing, body, answered, deadline):
            with suppress(Err):
                wit.OutgoingBody.finish(outgoing, None)
        else:
            resources.enter_context(outgoing)
        _wait([answered], deadline)
        match pending.get():
            case Ok(Ok(response)):
                return _read(resources.enter_context(response), response_limit, deadline)
            case Ok(Err(code)):
                raise _failure(address, code)
        raise _failure(address, wit.ErrorCode_HttpResponseTimeout())


def _head(
    method: str, address: SplitResult, headers: Mapping[str, str], length: int
) -> wit.OutgoingRequest:
    fields = wit.Fields()
    lengths = {"content-length": str(length)} if length or method in ("POST", "PUT") else {}
    for name, value in {**headers, **lengths}.items():
        try:
            fields.append(str(name), value.encode())
        except Err:
            raise Fatal(f"the header `{name}` is invalid, or can't be set") from None
    head = wit.OutgoingRequest(fields)
    query = f"?{address.query}" if address.query else ""
    try:
        head.set_method(wit.Method_Other(str(method)))
        head.set_scheme(wit.Scheme_Https() if address.scheme == "https" else wit.Scheme_Http())
        head.set_authority(address.netloc)
        head.set_path_with_query((address.path or "/") + query)
    except Err:
        raise Fatal("the request's method or URL is invalid") from None
    return head


def _wait(events: list[poll.Pollable], deadline: float) -> bool:
    """Whether the first event has come, when any has or the time has run out."""
    nanoseconds = int((deadline - time.monotonic()) * 1e9)
    if nanoseconds <= 0:
        return False
    with monotonic_clock.subscribe_duration(nanoseconds) as alarm:
        return 0 in poll.poll([*events, alarm])


def _write(body: wit.OutgoingBody, data: bytes, answered: poll.Pollable, deadline: float) -> bool:
    sent = 0
    with suppress(Err), body.write() as stream, stream.subscribe() as writable:
        while sent < len(data) and _wait([writable, answered], deadline):
            piece = data[sent : sent + stream.check_write()]
            stream.write(piece)
            sent += len(piece)
    return sent == len(data)


def _read(response: wit.IncomingResponse, limit: int, deadline: float) -> Response:
    with response.headers() as fields:
        headers = {name: value.decode(errors="replace") for name, value in fields.entries()}
    data, is_complete = bytearray(), False
    with response.consume() as body, body.stream() as stream, stream.subscribe() as readable:
        try:
            while len(data) <= limit and _wait([readable], deadline):
                data += stream.read(_READ_BYTES)
        except Err as error:
            is_complete = isinstance(error.value, streams.StreamError_Closed)
    return Response(response.status(), headers, bytes(data[:limit]), is_complete)


def _failure(address: SplitResult, code: object) -> SinkError:
    lead = f"the request to {address.scheme}://{address.netloc} failed"
    match code:
        case wit.ErrorCode_HttpRequestDenied() | wit.ErrorCode_DestinationIpProhibited():
            return Fatal(f"{lead}: it isn't allowed")
        case wit.ErrorCode_TlsCertificateError():
            return Fatal(
                f"{lead}: the server's certificate isn't trusted",
                "check its name and dates, or set SSL_CERT_FILE to a file with its issuer",
            )
        case wit.ErrorCode_HttpRequestMethodInvalid() | wit.ErrorCode_HttpRequestUriInvalid():
            return Fatal(f"{lead}: its method or URL is invalid")
    return Retry(f"{lead}: {type(code).__name__.removeprefix('ErrorCode_')}")
