"""Finds the examples in README.md and docs/."""

import re
import textwrap
from dataclasses import dataclass

from .tools import REPOSITORY

README = "README.md"

_HEADING_OR_BLOCK = re.compile(
    r"^#+ (?P<heading>[^\n]+)$"
    r"|^ *(?P<fence>```+|~~~+)(?P<language>[^\n]*)\n(?P<text>.*?)^ *(?P=fence)$",
    re.MULTILINE | re.DOTALL,
)


@dataclass(frozen=True)
class Block:
    """A fenced block. `section` is the nearest heading above it."""

    page: str
    line: int
    section: str
    language: str
    text: str

    def __str__(self) -> str:
        return f"{self.page}:{self.line}"

    @property
    def commands(self) -> list[str]:
        """With their comments. Where lines start with a prompt, the others are output."""
        lines = self.text.replace("\\\n", "").splitlines()
        if self.text.startswith("$ "):
            return [line.removeprefix("$ ") for line in lines if line.startswith("$ ")]
        return [line for line in lines if self.language == "sh" and uncommented(line)]


def uncommented(command: str) -> str:
    return re.sub(r"(^|\s+)# .*", "", command)


def pages() -> list[str]:
    found = sorted((REPOSITORY / "docs").rglob("*.md"))
    return [README, *(str(path.relative_to(REPOSITORY)) for path in found)]


def blocks(page: str) -> list[Block]:
    text = (REPOSITORY / page).read_text()
    found, section = [], ""
    for match in _HEADING_OR_BLOCK.finditer(text):
        if match["heading"]:
            section = match["heading"]
        else:
            line = text.count("\n", 0, match.start()) + 1
            body = textwrap.dedent(match["text"])
            found.append(Block(page, line, section, match["language"], body))
    return found


def block(page: str, section: str, language: str) -> Block:
    """The section's only block in that language."""
    found = [b for b in blocks(page) if (b.section, b.language) == (section, language)]
    assert len(found) == 1, f"{page} has {len(found)} {language} blocks under {section!r}"
    return found[0]


def spans(page: str) -> list[str]:
    """The code within the page's sentences and tables."""
    prose = _HEADING_OR_BLOCK.sub(r"\g<heading>", (REPOSITORY / page).read_text())
    found = re.findall(r"(`+)(.+?)\1", prose, re.DOTALL)
    return [" ".join(code.replace("\\|", "|").split()) for _, code in found]


def span(page: str, start: str) -> str:
    """The page's only span that starts so."""
    found = [code for code in spans(page) if code.startswith(start)]
    assert len(found) == 1, f"{page} has {found}, not one command that starts with {start!r}"
    return found[0]
