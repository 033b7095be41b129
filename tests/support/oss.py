"""Where Alibaba's documents say that OSS differs from S3. Standard library only.

A proxy applies this to the requests that it passes on to an S3 server, and to the answers.
"""

import re
from collections.abc import Mapping
from urllib.parse import parse_qsl, unquote

from .http_wire import Message

# Inlet takes any name under localhost for the loopback interface.
DOMAIN = "oss.localhost"
FORBID_OVERWRITE = "x-oss-forbid-overwrite"
RANGE_BEHAVIOR = "x-oss-range-behavior"
PAGE_SIZE = 100
LONGEST_KEY = 1023

CONDITIONS = {"if-match", "if-none-match", "if-modified-since", "if-unmodified-since"}
# Those of the operations that OSS lists as compatible, and that a table needs.
PARAMETERS = {
    *("list-type", "prefix", "delimiter", "max-keys", "continuation-token", "start-after"),
    *("encoding-type", "uploads", "uploadId", "partNumber", "delete"),
}
AMAZONS_HEADERS = {"x-amz-date", "x-amz-content-sha256", "x-amz-security-token"}


def error(status: int, code: str, text: str, more: str = "") -> Message:
    xml = (
        '<?xml version="1.0" encoding="UTF-8"?>\n'
        f"<Error><Code>{code}</Code><Message>{text}</Message>{more}</Error>"
    )
    return Message.reply(status, "application/xml", xml.encode())


def bucket_in(headers: Mapping[str, str]) -> str | None:
    """The bucket that the host's name starts with."""
    match = re.fullmatch(rf"([^.]+)\.{re.escape(DOMAIN)}:\d+", headers.get("host", ""))
    return match[1] if match else None


def refusal(request: Message) -> Message | None:
    method, target, _ = request.first_line
    path, _, query = target.partition("?")
    headers, key = request.headers, unquote(path)[1:]
    if not bucket_in(headers):
        return error(403, "SecondLevelDomainForbidden", "Use the virtual hosted style.")
    if len(key.encode()) > LONGEST_KEY or key.startswith(("/", "\\")):
        return error(400, "InvalidObjectName", "The name isn't valid.")
    if method == "PUT" and "content-length" not in headers:
        return error(411, "MissingContentLength", "The length is needed.")
    if "aws-chunked" in headers.get("content-encoding", ""):
        return error(400, "InvalidArgument", "That encoding isn't supported.")
    unknown = {name for name in headers if name.startswith("x-amz-")} - AMAZONS_HEADERS
    unknown |= {name for name, _ in parse_qsl(query, keep_blank_values=True)} - PARAMETERS
    if unknown or (method in ("PUT", "POST") and CONDITIONS & set(headers)):
        return error(400, "NotImplemented", "A header or a parameter isn't implemented.")
    return None


def is_range_ignored(headers: Mapping[str, str], reply: Message) -> bool:
    """By default a range counts only if all of it is within the object."""
    if "range" not in headers or headers.get(RANGE_BEHAVIOR) == "standard":
        return False
    last = headers["range"].rpartition("-")[2]
    is_cut = last and f"-{last}/" not in reply.headers.get("content-range", "")
    return reply.status == 416 or (reply.status == 206 and bool(is_cut))


def answer(request: Message, reply: Message) -> Message:
    """From the S3 server's."""
    if reply.status == 412 and FORBID_OVERWRITE in request.headers:
        return error(409, "FileAlreadyExists", "The object exists, and can't be overwritten.")
    # S3's are in lower case.
    tag = {"etag": reply.headers["etag"].upper()} if "etag" in reply.headers else {}
    return Message.of(" ".join(reply.first_line), {**reply.headers, **tag}, reply.body)


def with_own_tags(body: bytes) -> bytes:
    """The list of an upload's parts, as the S3 server has named them."""
    return re.sub(rb"(?<=<ETag>).*?(?=</ETag>)", lambda tag: tag[0].lower(), body)
