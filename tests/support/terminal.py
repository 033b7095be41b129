"""Runs `inlet` on a pseudo-terminal."""

import fcntl
import os
import pty
import select
import signal
import struct
import subprocess
import termios
from pathlib import Path

from .inlet import BINARY, ENVIRONMENT
from .waiting import wait_until


class Terminal:
    def __init__(self, *arguments: str | Path) -> None:
        self._screen, device = pty.openpty()
        fcntl.ioctl(device, termios.TIOCSWINSZ, struct.pack("4H", 30, 120, 0, 0))
        self._process = subprocess.Popen(
            [BINARY, *arguments],
            stdin=device,
            stdout=device,
            stderr=device,
            env={**ENVIRONMENT, "TERM": "xterm-256color"},
        )
        self._device = device
        self._output = b""

    def output(self) -> str:
        """All that was drawn so far, with its control sequences."""
        while select.select([self._screen], [], [], 0)[0]:
            self._output += os.read(self._screen, 65536)
        return self._output.decode(errors="replace")

    def interrupt(self) -> int:
        """Sends Ctrl-C's signal, and returns the exit code."""
        self._process.send_signal(signal.SIGINT)
        # A process can't end while the terminal's buffer is full, so keep reading.
        wait_until(lambda: self.output() and self._process.poll() is not None, "the exit")
        return self._process.wait()

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        os.close(self._device)
        os.close(self._screen)
