"""`--help` and `inlet completions`."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from support.inlet import run_inlet


def helps(*path: str) -> dict[tuple[str, ...], str]:
    text = run_inlet(*path, "--help").succeeded().stdout
    found = {path: text}
    for name in re.findall(r"^  (\w+) ", text.partition("Commands:\n")[2].split("\n\n")[0], re.M):
        found |= helps(*path, name) if name != "help" else {}
    return found


def test_every_command_has_examples_with_flags_that_it_takes() -> None:
    every = helps()
    assert ("table", "scan") in every
    for path, text in every.items():
        examples = re.findall(r"^  inlet (.*)", text.partition("\nExamples:\n")[2], re.M)
        assert any(example.startswith(" ".join(path)) for example in examples), path
        for example in examples:
            words = shlex.split(re.split(r" [|>] ", example)[0], comments=True)
            assert "    " not in example.replace("    #", ""), example
            own = every.get(tuple(words[:2])) or every[words[0],]
            flags = re.findall(r" (--?\w[\w-]*)", own.partition("\nExamples:\n")[0])
            assert {word for word in words if re.match(r"-.", word)} <= set(flags), example


@pytest.mark.parametrize(
    ("line", "offers"),
    [
        ("inlet ini", ["init"]),
        ("inlet table sc", ["scan"]),
        ("inlet run pipeline.yaml --unt", ["--until-caught-up"]),
        ("inlet check pipeline.yaml --format j", ["json"]),
        ("inlet plugin new x --lang py", ["python"]),
    ],
)
def test_bash_completes(tmp_path: Path, line: str, offers: list[str]) -> None:
    script = tmp_path / "inlet.bash"
    script.write_text(run_inlet("completions", "bash").succeeded().stdout)
    ask = """
        source "$1"; shift
        COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        [[ $(complete -p inlet) =~ -F\\ ([^ ]+) ]]
        "${BASH_REMATCH[1]}" inlet "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo "${COMPREPLY[@]}"
    """
    command = ["bash", "-c", ask, "bash", str(script), *line.split()]
    assert subprocess.check_output(command, text=True, cwd=tmp_path).split() == offers


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_other_shells_get_a_script(shell: str) -> None:
    script = run_inlet("completions", shell).succeeded().stdout
    assert "until-caught-up" in script
    if shutil.which(shell):
        subprocess.run([shell, "-n"], input=script, text=True, check=True)
