"""The docs' figures are the saved results, and their examples run."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import probes
import remember
import run_all
from audits.study import METHODS
from docs.make_results import ROOT, pages
from support.tables import METRICS


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", (ROOT / page).read_text())


@pytest.fixture
def elsewhere(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


def test_the_published_figures_are_those_of_the_saved_results():
    for path, expected in pages().items():
        assert path.read_text() == expected, "run python docs/make_results.py"
    assert (ROOT / "README.md").read_text().count("<!-- generated") == 4


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("exercises/*.md")]:
        for link in re.findall(r"\]\((?!https:|#)([^)#]+)", page.read_text()):
            assert (page.parent / link).exists(), (page.name, link)


@pytest.mark.parametrize(("index", "added"), list(enumerate(["nearest", "very-close", "gift"])))
def test_the_extending_examples(
    index, added, folders, elsewhere, monkeypatch, capsys, no_matplotlib
):
    main, methods, metrics = run_all.main, dict(METHODS), list(METRICS)
    tiny = ["--model", folders["gpt2"], "--embedder", folders["bert"], "--events", "20"]
    monkeypatch.setattr(run_all, "main", lambda flags: main([*flags, *tiny]))
    monkeypatch.setattr(probes, "probes_at", probes.probes_at)  # so that it is put back
    example = blocks("docs/extending.md", "python")[index]
    assert len([line for line in example.splitlines() if line]) < 20
    try:
        exec(example, {})
    finally:
        for name in METHODS.keys() - methods.keys():
            del METHODS[name]
        METRICS[:] = metrics
    assert f"| {added} " in capsys.readouterr().out


@pytest.mark.weights
def test_the_python_example(elsewhere, capsys):
    (example,) = blocks("docs/remember.md", "python")
    exec(example, {})
    scores = eval(capsys.readouterr().out)
    assert scores["frozen"]["mild"] < scores["frozen"]["spicy"]
    assert scores["memory"]["mild"] > scores["memory"]["spicy"]
    assert Path("sam.safetensors").exists()


@pytest.mark.weights
def test_the_readmes_log_changes_the_answer(elsewhere, capsys):
    (commands,) = [block for block in blocks("README.md", "sh") if "remember.py" in block]
    for command in commands.splitlines():
        assert remember.main(shlex.split(command)[2:]) == 0
    printed = capsys.readouterr().out
    mild, peanuts = (
        re.search(rf"\| {word} +\| (.+)% +\| .+% +\| (.+)%", printed)
        for word in ("mild", "peanuts")
    )
    assert float(mild[1]) < 50 and float(mild[2]) > 90
    assert float(peanuts[2]) < float(peanuts[1]) / 2


@pytest.mark.weights
def test_the_tour_ends_with_the_write_having_changed_the_answer(tmp_path):
    printed = subprocess.check_output(
        [sys.executable, ROOT / "examples/tour.py"], cwd=tmp_path, text=True
    )
    before, after, _ = map(float, re.findall(r"= ([-+].*)", printed))
    assert printed.count(" admitted ") == 4 and before < 0 < after
