"""A run never shows stale numbers, and never loses work or a user's file."""

import json
import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import baselines
import probes
import protocol
import run_all
from audits.snapshot import Untraceable, snapshot
from audits.study import METHODS
from evaf import EVAF, Memory, Settings, fixed

ROOT = Path(run_all.__file__).parent
RAG = "--only depth --methods rag"
pytestmark = pytest.mark.usefixtures("no_matplotlib")


@pytest.fixture
def run(flags, capsys):
    def command(*arguments, status=0, **options):
        assert run_all.main(flags(*arguments, **options)) == status
        return capsys.readouterr().out

    return command


def rows(folder):
    return json.loads((folder / "results.json").read_bytes())["rows"]


def test_an_interrupted_run_resumes_to_the_same_tables(run, tmp_path, monkeypatch):
    def interrupted(handle):
        if list(tmp_path.glob("out/work/*/depth*")):
            raise KeyboardInterrupt

    run(f"{RAG} evaf naive", out="whole")
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", interrupted)
        run(f"{RAG} evaf naive", status=130)
    assert "1 of 3 jobs are already saved" in run(f"{RAG} evaf naive")
    assert rows(tmp_path / "out") == rows(tmp_path / "whole")


def test_other_settings_or_weights_are_named_and_not_reused(run, folders, tmp_path):
    model = shutil.copytree(folders["gpt2"], tmp_path / "model")
    again = partial(run, model=str(model))
    again(RAG)
    printed = again(f"{RAG} --anchor 0.5")
    assert "not reused, since this has changed: anchor." in printed
    assert "made with other settings: anchor." in printed and "--anchor 0.5" in printed
    assert "are reused" in again(RAG)
    path = model / "model.safetensors"
    path.write_bytes(path.read_bytes()[:-4] + bytes(4))
    assert "not reused, since this has changed: weights." in again(RAG)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda patch: patch.setattr(baselines.Rag, "TOP", 1), "baselines.Rag"),
        (lambda patch: patch.setitem(protocol.MIX, "goal", 1), ".MIX"),
        (lambda patch: patch.setattr(probes.ask_taste, "__defaults__", (True,)), "ask_taste"),
        (lambda patch: patch.setattr(probes, "probes_at", lambda *_: []), "<lambda> is defined"),
        (lambda patch: patch.setitem(METHODS, "rag", baselines.Pinned), "rag has changed"),
    ],
)
def test_a_change_at_run_time_gets_new_results(run, tmp_path, monkeypatch, change, reason):
    run(RAG)
    before = (tmp_path / "out" / "answers.jsonl").read_text()
    change(monkeypatch)
    printed = run(RAG)
    assert reason in printed and "are reused" not in printed
    assert (tmp_path / "out" / "answers.jsonl").read_text() != before


def test_a_method_from_outside_is_run_afresh_and_the_rest_are_reused(run, tmp_path, monkeypatch):
    class Mine(Memory):
        def recall(self, question):
            return [(tmp_path / "line").read_text()]

    run(RAG)
    monkeypatch.setitem(METHODS, "mine", Mine)
    for length in (3, 7):
        (tmp_path / "line").write_text("x" * length)
        printed = run(f"{RAG} mine")
        assert "1 of 2 jobs" in printed and "Mine is defined outside" in printed
        found = {(row["method"], row["metric"]): row["mean"] for row in rows(tmp_path / "out")}
        assert found["mine", "memory_tokens"] == length + 1


def test_a_snapshot_sees_into_closures_arrays_and_settings():
    variants = [
        fixed(1),
        fixed(2),
        Settings(),
        Settings(rank=1),
        np.zeros(9999),
        np.eye(1, 9999, 5000)[0],
    ]
    assert len({snapshot(partial(EVAF, controller=v))[""] for v in variants}) == len(variants)
    assert snapshot(fixed(1)) == snapshot(fixed(1))
    with pytest.raises(Untraceable, match="only when it runs"):
        snapshot(compile("import baselines", "late", "exec"))
    exec("lazy import baselines", names := {})
    with pytest.raises(Untraceable, match="a lazy import"):
        snapshot(names)


def test_new_files_and_comments_keep_the_work_and_an_edit_does_not(flags, tmp_path):
    def command():
        line = [sys.executable, "-B", copy / "run_all.py", *flags(RAG)]
        return subprocess.check_output(line, text=True)

    skip = shutil.ignore_patterns(".*", "out", "docs", "__pycache__")
    copy = shutil.copytree(ROOT, tmp_path / "copy", ignore=skip)
    (copy / "audits" / "figures.py").write_text(
        "PICTURES = {}\ncan_draw = bool\ndraw = lambda *_: {}"
    )
    command()
    source = (copy / "baselines.py").read_text()
    (copy / "notes.py").write_text("print('mine')")
    (copy / "baselines.py").write_text(source.replace("    TOP", "    # Why?\n    TOP"))
    assert "are reused" in command()
    (copy / "baselines.py").write_text(source.replace("[-k:]", "[:k]"))
    assert "has changed: baselines.CosineStore." in command()


@pytest.mark.parametrize(
    "damage", [lambda s: "", lambda s: s[:99], lambda s: "{}", lambda s: s.replace("0.", "1.")]
)
def test_a_damaged_job_is_redone(run, tmp_path, damage):
    run(RAG)
    before, (job,) = rows(tmp_path / "out"), tmp_path.glob("out/work/*/depth*")
    job.write_text(damage(job.read_text()))
    assert "is damaged, so that job is redone" in run(RAG)
    assert rows(tmp_path / "out") == before
    assert "are reused" in run(RAG)


def test_a_users_files_stay_and_a_runs_own_go(run, tmp_path, monkeypatch):
    out, mine = tmp_path / "out", ["results.json", "report.md", "flip.png", "gate.png"]
    out.mkdir()
    for name in mine:
        (out / name).write_text("mine")
    monkeypatch.delitem(sys.modules, "matplotlib")
    assert "report.md is yours or was edited, so it stays. Ours is report-1.md." in run(RAG)
    assert "(flip-1.png)" in (out / "report-1.md").read_text()
    (out / "tables.md").write_text("mine")
    run("--only stress --methods frozen")
    assert {(out / name).read_text() for name in [*mine, "tables.md"]} == {"mine"}
    assert sorted(path.name for path in out.glob("*.png")) == ["flip.png", "gate.png"]
    assert len(list(out.glob("re*"))) == 4


def test_the_folder_of_an_earlier_release_is_taken_over(run, tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    shutil.copyfile(ROOT / "tests" / "data" / "results-0.1.0.json", out / "results.json")
    (out / "tables.md").write_text("written with the results")
    (out / "report.md").write_text("edited since")
    os.utime(out / "report.md", (4e9, 4e9))
    assert "made with other settings" in run(RAG)
    assert "## depth" in (out / "tables.md").read_text()
    assert (out / "report.md").read_text() == "edited since"


def test_moving_the_project_changes_no_digest(tmp_path):
    moved = tmp_path / "moved"
    shutil.copytree(ROOT, moved, ignore=shutil.ignore_patterns(".*", "out", "docs", "tests"))
    show = """import run_all
from audits import snapshot, study
for start in (run_all, *study.METHODS.values()):
    print(*snapshot.snapshot(start).items(), sep="\\n")"""
    here, there = (
        subprocess.check_output([sys.executable, "-c", show], cwd=folder, text=True).splitlines()
        for folder in (ROOT, moved)
    )
    assert len(here) > 100 and here == there
