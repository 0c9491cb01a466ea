"""Installed, the commands and the library work in any folder, even beside another models.py."""

import shutil
import subprocess
import sysconfig
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
PROGRAM = """
import sys
path = list(sys.path)
import models
from evaf import EVAF
from evaf.journal import Journal
from evaf.support.logs import read_log

book = Journal.create(["Omar prefers mild meals."], sys.argv[1], "evaf", embedder=sys.argv[2])
book.learn([text for _, text in read_log("log.txt")])
assert isinstance(book.memory, EVAF) and len(book.memory.notes) == 1
assert models.MINE and sys.path == path and not {"lora", "lm", "support"} & set(sys.modules)
print(EVAF.__doc__)
"""


@pytest.mark.install
@pytest.mark.parametrize("source", ["wheel", "git", "editable"])
def test_the_installed_commands_and_library(source, folders, tmp_path):
    def run(program, *arguments):
        line = [sysconfig.get_path("scripts", "venv", {"base": home}) + f"/{program}", *arguments]
        return subprocess.check_output(line, cwd=tmp_path, text=True)

    venv.create(home := tmp_path / "venv", symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": home}))
    (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    copy = shutil.copytree(ROOT, tmp_path / "copy", ignore=shutil.ignore_patterns(".*", "out"))
    if source == "wheel":
        run("python", "-m", "pip", "wheel", copy, "--no-deps")
    elif source == "git" and not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    package = {"git": [f"git+{ROOT.as_uri()}"], "editable": ["-e", copy]}
    run("python", "-m", "pip", "install", "--no-deps", *package.get(source, tmp_path.glob("*.whl")))
    assert {path.name.partition("-")[0] for path in site.iterdir()} == {"evaf", "libraries.pth"}
    (tmp_path / "models.py").write_text("MINE = True")
    (tmp_path / "log.txt").write_text("Omar prefers mild meals.")
    evaf = (copy / "evaf.py").read_text()
    (copy / "evaf.py").write_text(evaf.replace("The paper's method.", "Edited."))

    printed = run("python", "-c", PROGRAM, folders["gpt2"], folders["bert"])
    assert printed.startswith("Edited." if source == "editable" else "The paper's method.")
    models = ["--model", folders["gpt2"], "--embedder", folders["bert"]]
    flags = "--only stress --methods rag --users 2 --seeds 100 --events 20".split()
    assert "post_unload" in run("evaf", *flags, *models)
    assert "are reused" in run("evaf", *flags, *models)
    flags = "learn log.txt --goal meals --memory m --on-topic -1 --write-steps 1".split()
    assert "1 on topic" in run("evaf-remember", *flags, *models)
