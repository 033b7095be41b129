"""Reads the fixes that Inlet prints, judges their commands, and pastes those into a shell."""

import json
import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from .inlet import BINARY, ENVIRONMENT, Result
from .waiting import DEADLINE_SECONDS

_ERROR = re.compile(r"^error: (.*?)^ *fix: (.*?)(?=^error: |\Z)", re.MULTILINE | re.DOTALL)
_FIX = re.compile(r"^ *fix: (.*)|\(fix: (.*)\)", re.MULTILINE)
_JSON_FIELD = re.compile(r'"(fix|suggestion|message)": ?("(?:[^"\\]|\\.)*")')
_COMMAND = re.compile(r"`(inlet (?:'[^']*'|\\'|[^`'])+)`")
_AS_TEXT = re.compile(r"add (.+) to `columns-as-text`")

# Words in which `sh` finds nothing to expand, and no operator.
_LITERAL = re.compile(r"""(?:[\w@%+=:,./ -]|'[^']*'|\\[^\w\s]|"[^"$`\\]*")+""")
_PLACEHOLDER = re.compile(
    r"(?:^|[.=:])(?:ADDR|COLUMN|DATABASE|DB|DIR|FILE|FOLDER|HOST|KEY|NAME|OPTION|PATH|PATTERN"
    r"|PORT|TABLE|URL|VALUE)(?:$|[.=:])|…|^\.\.\.$|^<.*>$"
)
# The commands that change a table, each with the flags that say where that is.
_MENDING = {
    "inlet resnapshot": ("--state", "--addr", "--pipeline"),
    "inlet resume": ("--state", "--addr", "--pipeline"),
    "inlet table alter": ("--pipeline", "--warehouse"),
    "inlet table compact": ("--pipeline", "--warehouse"),
    "inlet table tag": ("--pipeline", "--warehouse"),
}
_NEXT_CHOICE = re.compile(r"[;,] or |\. (?=[A-Z])")
_STEP_OR_CONDITION = re.compile(r", and |\b[Tt]hen\b|\b[Oo]nce\b|^If |; if ")


@dataclass
class PrintedFix:
    problem: str
    fix: str

    @property
    def column_as_text(self) -> str | None:
        """The column that the file must first name, for a value that no other type can hold."""
        match = _AS_TEXT.search(self.fix)
        return match[1] if match else None

    @property
    def commands(self) -> list[str]:
        return _COMMAND.findall(self.fix)

    @property
    def ready_command(self) -> str | None:
        """The first command that mends a table, and that no step or condition precedes."""
        for match in _COMMAND.finditer(self.fix):
            choice = _NEXT_CHOICE.split(self.fix[: match.start()])[-1]
            is_ready = not _STEP_OR_CONDITION.search(choice) and " then " not in self._after(match)
            if is_ready and mends(match[1]):
                return match[1]
        return None

    def follow(self) -> None:
        """Runs its first command. A later one is another choice, such as to keep the old rows."""
        assert self.commands, f"no command in: {self}"
        result = run_in_shell(self.commands[0])
        assert result.code == 0, f"the fix is refused: {self}\n{result.stderr}"

    def _after(self, match: re.Match[str]) -> str:
        return re.split(r"[,;.`]", self.fix[match.end() :])[0]


def printed_fixes(result: Result) -> list[PrintedFix]:
    """Those of the errors that a command has ended with."""
    return [PrintedFix(a.strip(), b.strip()) for a, b in _ERROR.findall(result.stderr)]


def fixes_in(output: str) -> list[str]:
    """Those of errors, warnings and tables' troubles, as text or as JSON."""
    found = []
    for line in output.split("\n"):
        if "fix" not in line and "suggestion" not in line:
            continue
        fields = [(name, json.loads(text)) for name, text in _JSON_FIELD.findall(line)]
        for name, text in fields or [("message", line)]:
            found += [a or b for a, b in _FIX.findall(text)] if name == "message" else [text]
    return found


def mends(command: str) -> bool:
    return command.startswith(tuple(_MENDING))


def flaws_of(fix: str) -> list[str]:
    commands = _COMMAND.findall(fix)
    flaws = [flaw for command in commands if (flaw := _flaw_of(command))]
    if len(commands) != fix.count("`inlet "):
        flaws.append("a quote isn't closed")
    if "DB.TABLE" in _COMMAND.sub("", fix):
        flaws.append("DB.TABLE is a placeholder")
    if re.match(r"nothing\b", fix):
        flaws.append("there's nothing to do, so it should be a note")
    return flaws


def _flaw_of(command: str) -> str | None:
    try:
        words = shlex.split(command)
    except ValueError:
        return "a quote isn't closed"
    if placeholders := [word for word in words if _PLACEHOLDER.search(word)]:
        return f"{placeholders[0]} is a placeholder"
    if not _LITERAL.fullmatch(command):
        return "it isn't quoted for the shell"
    for start, flags in _MENDING.items():
        if command.startswith(start) and not any(word.startswith(flags) for word in words):
            return f"`{start}` lacks {' or '.join(flags)}"
    return None


def run_in_shell(command: str, env: Mapping[str, str] | None = None) -> Result:
    """Gives the text to `sh` as it is, in an empty folder, with the tested binary as `inlet`."""
    with tempfile.TemporaryDirectory(prefix="inlet-shell-") as folder:
        programs, empty = Path(folder, "bin"), Path(folder, "empty")
        programs.mkdir()
        empty.mkdir()
        (programs / "inlet").symlink_to(BINARY)
        done = subprocess.run(
            ["/bin/sh", "-c", command],
            cwd=empty,
            env={**ENVIRONMENT, **(env or {}), "PATH": f"{programs}:{os.environ['PATH']}"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=DEADLINE_SECONDS,
            check=False,
        )
    return Result(done.returncode, done.stdout, done.stderr)
