"""Reads the errors that a run ends with, and does what they say."""

import re
import shlex
from dataclasses import dataclass

from .inlet import Result, run_inlet

_ERROR = re.compile(r"^error: (.*?)^ *fix: (.*?)(?=^error: |\Z)", re.MULTILINE | re.DOTALL)
_COMMAND = re.compile(r"`inlet ((?:'[^']*'|\\'|[^`'])+)`")
_AS_TEXT = re.compile(r"add (.+) to `columns-as-text`")


@dataclass
class PrintedFix:
    problem: str
    fix: str

    @property
    def column_as_text(self) -> str | None:
        """The column that the file must first name, for a value that no other type can hold."""
        match = _AS_TEXT.search(self.fix)
        return match[1] if match else None

    def follow(self) -> None:
        """Runs its first command. A later one is another choice, such as to keep the old rows."""
        command = _COMMAND.search(self.fix)
        assert command, f"no command in: {self}"
        result = run_inlet(*shlex.split(command[1]))
        assert result.code == 0, f"the fix is refused: {self}\n{result.stderr}"


def printed_fixes(result: Result) -> list[PrintedFix]:
    return [PrintedFix(a.strip(), b.strip()) for a, b in _ERROR.findall(result.stderr)]
