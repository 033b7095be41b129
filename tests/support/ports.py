"""Ports that stay free until a server binds them, and while it restarts. Standard library only.

The kernel may give a port of its own choosing to anyone as soon as it's closed, which tests that
run side by side would hit. So each process claims blocks of ports below the kernel's range.
"""

import socket
import threading

BLOCK_SIZE = 100
BLOCKS = range(20_000, 32_000, BLOCK_SIZE)

_lock = threading.Lock()
# A block belongs to the process that has bound its first port, until that process ends.
_claims: list[socket.socket] = []
_unused: list[int] = []


def reserve(host: str) -> int:
    """Returns a port that no other call gets, in this process or in one that runs beside it."""
    with _lock:
        while True:
            if not _unused:
                _claim_block(host)
            port = _unused.pop()
            if probe := _bind(host, port):
                probe.close()
                return port


def _claim_block(host: str) -> None:
    for first in BLOCKS:
        if claim := _bind(host, first):
            _claims.append(claim)
            _unused.extend(range(first + 1, first + BLOCK_SIZE))
            return
    raise OSError(f"no block of ports from {BLOCKS.start} to {BLOCKS.stop} is free on {host}")


def _bind(host: str, port: int) -> socket.socket | None:
    bound = socket.socket()
    try:
        bound.bind((host, port))
    except OSError:
        bound.close()
        return None
    return bound
