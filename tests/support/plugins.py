"""Puts components into pipelines, and builds plugin projects as a user does."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .inlet import BINARY, Process, Result, guest
from .pipeline import Pipeline
from .tools import REPOSITORY

PROBE = "probe_guest"
LISTEN = ("--listen", "127.0.0.1:0")
# A first build downloads and compiles a toolchain's own libraries.
BUILD_SECONDS = 900


def use_plugin(
    pipeline: Pipeline,
    component: str | Path,
    options: Mapping[str, object],
    rule: Mapping[str, Any] | None = None,
    **entry: object,
) -> None:
    """Copies a guest beside the pipeline file as `custom`, by default the converter of `items`."""
    source = guest(component) if isinstance(component, str) else component
    shutil.copy(source, pipeline.file.with_name("plugin.wasm"))
    plugin = {"name": "custom", "path": "plugin.wasm", "options": options, **entry}
    pipeline.document.update(plugins=[plugin], transform=[])
    pipeline.add_transform("items", rule or {"converter-after-transform": "custom"})


def probe_version(number: int, path: Path) -> Path:
    """Writes a probe whose mode `stamp` ends with this number."""
    component = guest(PROBE).read_bytes()
    assert component.count(b"INLET-PROBE-0000") == 1
    path.write_bytes(component.replace(b"INLET-PROBE-0000", b"INLET-PROBE-%04d" % number))
    return path


def address(process: Process) -> str:
    process.wait_for_log("listening on")
    return str(re.findall(r"listening on (\S+)", process.log)[0])


def plugin_command(*arguments: str | Path) -> Result:
    """With the toolchains of the tests' own Python on PATH."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        [BINARY, "plugin", *arguments],
        env={**os.environ, "PATH": path},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=BUILD_SECONDS,
        check=False,
    )
    return Result(done.returncode, done.stdout, done.stderr)


class Projects:
    """Builds each project once."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._built: dict[tuple[str, str, str], Path] = {}

    def built(self, language: str, kind: str = "transform", overlay: str = "") -> Path:
        """Gives the component. `overlay` is a folder of the repository, laid over the template."""
        key = (language, kind, overlay)
        if key not in self._built:
            project = self._folder / "-".join(key).replace("/", "-")
            shutil.rmtree(project, ignore_errors=True)
            plugin_command("new", project, "--lang", language, "--kind", kind).succeeded()
            if overlay:
                shutil.copytree(
                    REPOSITORY / overlay, project, copy_function=shutil.copy, dirs_exist_ok=True
                )
            # The first project's dependencies serve the others, whose sources are newer.
            if name := {"js": "node_modules", "rust": "target"}.get(language):
                for first in list(self._folder.glob(f"{language}-*/{name}"))[:1]:
                    (project / name).symlink_to(first.resolve())
            output = plugin_command("build", project).succeeded().stdout
            self._built[key] = Path(output.splitlines()[-1])
        return self._built[key]

    def conformance_guest(self, language: str = "rust") -> Path:
        return self.built(language, overlay=f"tests/guests/{language}")
