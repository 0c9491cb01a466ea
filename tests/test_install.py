"""The installed commands work in any folder, even one with a models.py of its own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


@pytest.mark.install
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_installed_commands(source, folders, tmp_path):
    def pip(*arguments):
        subprocess.run([sys.executable, "-m", "pip", *map(str, arguments), "--no-deps"], check=True)

    if source == "wheel":
        pip("wheel", ROOT, "--wheel-dir", tmp_path)
    elif not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    package = next(tmp_path.glob("*.whl"), f"git+{ROOT.as_uri()}")
    pip("install", package, "--target", tmp_path / "site")
    assert not list((tmp_path / "site").glob("*.py"))
    (tmp_path / "models.py").write_text("raise SystemExit('the wrong models.py')")
    (tmp_path / "log.txt").write_text("Omar prefers mild meals.")

    def run(command, flags):
        models = ["--model", folders["gpt2"], "--embedder", folders["bert"]]
        path = os.pathsep.join([str(tmp_path), str(tmp_path / "site")])
        line = [tmp_path / "site" / "bin" / command, *flags.split(), *models]
        return subprocess.check_output(
            line, cwd=tmp_path, env=os.environ | {"PYTHONPATH": path}, text=True
        )

    assert "post_unload" in run("evaf", "--only depth --methods rag --quick --events 20")
    assert "1 on topic" in run(
        "evaf-remember", "learn log.txt --goal meals --memory m --on-topic -1"
    )
