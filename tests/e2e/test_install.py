"""The README's two ways of installing, from what is committed.

INLET_TEST_INSTALL=1 adds `--debug` to each command. INLET_TEST_INSTALL=release adds nothing.
"""

import hashlib
import os
import re
import shutil
import subprocess
import uuid
from pathlib import Path

import pytest

from support import manual
from support.inlet import ENVIRONMENT, TARGET
from support.lake import LakeTable
from support.tools import REPOSITORY

ASKED = os.environ.get("INLET_TEST_INSTALL")
PROFILE_FLAG = "" if ASKED == "release" else " --debug"
BUILD_SECONDS = 2 * 3600
CODE = re.compile(r"```.*?```|`.*?`", re.DOTALL)

pytestmark = pytest.mark.skipif(not ASKED, reason="needs INLET_TEST_INSTALL=1")


def run(command, folder, env=None):
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", command],
        cwd=folder,
        env={**ENVIRONMENT, **(env or {})},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=BUILD_SECONDS,
    )
    print(f"$ {command}\n{done.stderr}")
    assert done.returncode == 0, f"exit code {done.returncode} from: {command}"
    return done.stdout


def printed(program):
    """The README's command that runs this program."""
    commands = manual.block(manual.README, "Install it", "sh").commands
    programs = [command.split()[0] for command in commands]
    assert programs == ["cargo", "scripts/release"], "each way of installing needs a test"
    return manual.uncommented(commands[programs.index(program)]) + PROFILE_FLAG


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """HEAD in a repository of its own, because ours may be shallow."""
    folder = tmp_path_factory.mktemp("install") / f"inlet-{uuid.uuid4().hex}"
    folder.mkdir()
    # With -m the files are newer than any earlier build, which is how cargo tells.
    run('git archive HEAD | tar -xm -C "$CLONE"', REPOSITORY, {"CLONE": str(folder)})
    commit = "git -c user.name=test -c user.email=test@example.com commit --quiet --message=HEAD"
    no_settings = {"GIT_CONFIG_GLOBAL": os.devnull}
    run(f"git init --quiet && git add --force . && {commit}", folder, no_settings)
    yield folder
    cargo_home = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")
    for fetched in cargo_home.glob(f"git/*/{folder.name}-*"):
        shutil.rmtree(fetched)


@pytest.fixture
def cargo_env(tmp_path):
    """Shares the dependencies of the tests' own build, and replaces nothing of it."""
    return {
        "CARGO_BUILD_BUILD_DIR": str(TARGET),
        # The binary lands here, and not on the one that other tests are running.
        "CARGO_TARGET_DIR": str(tmp_path / "target"),
        # A wrapper gives our crates other file names. Without one, the next build of the working
        # tree would take the clone's for its own.
        "RUSTC_WORKSPACE_WRAPPER": shutil.which("env"),
        "CARGO_INCREMENTAL": "0",
        "CARGO_INSTALL_ROOT": str(tmp_path / "installed"),
    }


def assert_replayed(folder):
    rows = LakeTable(folder / "examples" / "warehouse", "shop", "orders", {}).rows()
    assert sorted(row["id"] for row in rows if row["op"] == "-D") == [2, 5]
    assert any(row["op"] != "-D" for row in rows)


def test_cargo_installs_one_program_that_runs_the_replay(clone, cargo_env, tmp_path):
    run(printed("cargo"), clone, cargo_env)

    [program] = (tmp_path / "installed" / "bin").iterdir()
    assert program.name == "inlet"
    shutil.copytree(clone / "examples", tmp_path / "examples")
    run("examples/replay", tmp_path, {"INLET_BIN": str(program)})
    assert_replayed(tmp_path)


def test_the_archive_runs_the_replay_and_has_what_its_pages_link_to(clone, cargo_env, tmp_path):
    archive, checksum = map(Path, run(printed("scripts/release"), clone, cargo_env).splitlines())

    digest = hashlib.sha256(archive.read_bytes()).hexdigest()
    assert checksum.read_text().split() == [digest, archive.name]
    run('tar -xzf "$ARCHIVE"', tmp_path, {"ARCHIVE": str(archive)})
    unpacked = tmp_path / archive.name.removesuffix(".tar.gz")
    run(manual.span(manual.README, "./inlet "), unpacked)
    assert_replayed(unpacked)
    version = run("./inlet --version", unpacked).split()[1]
    assert archive.parent == clone / "dist"
    assert archive.name.startswith(f"inlet-{version}-")

    links = [
        page.parent / target
        for page in unpacked.rglob("*.md")
        for target in re.findall(r"\]\(([\w./-]+)[#)]", CODE.sub("", page.read_text()))
    ]
    assert links
    assert [link for link in links if not link.exists()] == []
