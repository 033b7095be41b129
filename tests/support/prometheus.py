"""Prometheus's own checker of metrics and rules."""

import shutil
from pathlib import Path

from . import tools


def promtool() -> Path:
    """The one on PATH, or Debian's: conda-forge's Prometheus comes without it."""
    if path := shutil.which("promtool"):
        return Path(path)
    return tools.cached("promtool", _unpack) / "usr" / "bin" / "promtool"


def _unpack(directory: Path) -> None:
    """It needs no root, and starts no service."""
    directory.mkdir()
    try:
        tools.run_quietly("apt-get", "download", "prometheus", cwd=directory)
    except (OSError, tools.ToolError) as error:
        raise tools.UnavailableError(
            f"promtool isn't on PATH, and Debian's can't be fetched: {error}\n"
            "fix: install Prometheus, or run `apt-get update`"
        ) from None
    [package] = directory.glob("*.deb")
    tools.run_quietly("dpkg-deb", "--extract", package, directory)
    package.unlink()
