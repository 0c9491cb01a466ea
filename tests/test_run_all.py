"""The command, from its flags to its files, on tiny checkpoints."""

import json
import os
import socket
import statistics
import subprocess
import sys
from pathlib import Path

import pytest
from chats import write_memora

import run_all
from audits import TABLES, command, figures
from audits.study import METHODS, ROUTES
from lm import load_model
from support.tables import METRICS

ROOT = Path(run_all.__file__).parent


def results(folder):
    return json.loads((folder / "results.json").read_bytes())


@pytest.mark.parametrize("model", ["llama", "mistral"])
def test_every_table_on_a_tiny_model(flags, tmp_path, capsys, model):
    data = write_memora(tmp_path / "memora")
    assert run_all.main([*flags(model=model), "--memora", str(data)]) == 0
    found, out = results(tmp_path / "out"), tmp_path / "out"
    assert {row["table"] for row in found["rows"]} == set(TABLES)
    depth = {(row["method"], row["metric"]) for row in found["rows"] if row["table"] == "depth"}
    assert depth == {(method, metric) for method in (*METHODS, *ROUTES) for metric in METRICS}
    assert set(found["rows"][0]) == set("table condition method metric mean low high n".split())
    assert [verdict["verdict"] for verdict in found["verdicts"]] == ["unclear"] * 13
    assert "high-mutation" not in (out / "answers.jsonl").read_text()  # It would be there twice.
    tables = (out / "tables.md").read_text()
    assert tables in capsys.readouterr().out
    assert max(map(len, tables.splitlines())) <= 100
    assert tables.isascii()
    assert "Of 7 stale-item checks, 5 are scored." in tables
    for name in (name for names in figures.PICTURES.values() for name in names):
        assert f"({name})" in (out / "report.md").read_text()
        assert (out / name).read_bytes().startswith(b"\x89PNG")


def test_quick_has_eight_pairs_and_ends_in_plain_sentences(
    folders, tmp_path, capsys, no_matplotlib
):
    models = ["--model", folders["gpt2"], "--embedder", folders["bert"]]
    assert run_all.main([*models, "--out", str(tmp_path), "--quick", "--events", "20"]) == 0
    rows = results(tmp_path)["rows"]
    expected = {("depth", method, 8) for method in ("rag", "rag-distinct", "evaf")}
    assert {(r["table"], r["method"], r["n"]) for r in rows if r["metric"] == "goal"} == expected
    printed = capsys.readouterr().out
    assert "--users 16, --events 20, --seeds 100" in printed
    assert "- On facts, retrieval gets" in printed.split("## in short")[1]
    assert "Install matplotlib" in printed


def test_every_margin_in_answers_jsonl_can_be_checked(flags, folders, tmp_path, no_matplotlib):
    assert run_all.main(flags("--only depth --methods rag")) == 0
    lines = (tmp_path / "out" / "answers.jsonl").read_text().splitlines()
    answers, lm = list(map(json.loads, lines)), load_model(folders["gpt2"])
    assert {(a["method"], a["seed"], a["user"]) for a in answers} == {
        ("rag", 100, "0a"),
        ("rag", 100, "0b"),
    }
    for a in answers:
        right, wrong = lm.score([(a["prompt"], a["answer"]), (a["prompt"], a["rival"])])
        assert a["margin"] == pytest.approx(right - wrong, abs=1e-3)
    (row,) = [r for r in results(tmp_path / "out")["rows"] if r["metric"] == "implicit"]
    assert row["mean"] == statistics.fmean(
        a["margin"] > 0 for a in answers if a["metric"] == "implicit"
    )


@pytest.mark.parametrize("table", ["depth", "wording", "meaning", "stress"])
def test_a_users_own_method_gets_paired_differences(
    flags, tmp_path, monkeypatch, table, no_matplotlib
):
    monkeypatch.setitem(METHODS, "mine", METHODS["pinned"])
    assert run_all.main(flags(f"--only {table} --methods rag mine")) == 0
    assert {row["method"] for row in results(tmp_path / "out")["comparisons"]} == {"mine - rag"}


def test_two_processes_print_the_same_tables_once(flags, tmp_path, no_matplotlib):
    more = "--only depth --methods rag evaf naive consensus --users 4"
    assert run_all.main(flags(more, out="one")) == 0
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    torchrun = (
        f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    )
    line = [sys.executable, *torchrun.split(), str(ROOT / "run_all.py"), *flags(more)]
    # The console is not UTF-8 either.
    printed = subprocess.check_output(
        line, env=os.environ | {"PYTHONIOENCODING": "ascii"}, text=True
    )
    assert printed.count((tmp_path / "one" / "tables.md").read_text()) == 1
    assert "4 of this process's 4 jobs are already" in subprocess.check_output(line, text=True)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("--model gtp2", "neither a known model nor a folder"),
        ("--users 3", "must be even"),
        ("--events 0", "--events takes a number"),
        ("--anchor nan", "--anchor takes a number"),
        ("--only nothing", "invalid choice"),
        ("--device gpu", "--device takes"),
        ("--placement c_fx", "has no layer 'c_fx'"),
        ("--seeds -1", "--seeds takes"),
        (f"--out {os.devnull}/out", "cannot write to"),
        ("--memora nowhere", "nowhere holds no Memora data"),
    ],
)
def test_bad_flags_are_refused_before_the_model_is_loaded(
    flags, monkeypatch, capsys, more, message
):
    monkeypatch.setattr(command, "load_model", lambda *_, **__: pytest.fail("loaded the model"))
    assert run_all.main(flags(more)) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("error: ")
    assert message in line


def test_a_run_that_diverges_is_not_scored(flags, tmp_path, capsys):
    assert run_all.main(flags("--only depth --methods naive --learning-rate 1e30")) == 1
    assert "not finite" in capsys.readouterr().err
    assert not list((tmp_path / "out").rglob("depth*.json"))


def test_without_its_data_memora_prints_the_clone_command(flags, capsys):
    assert run_all.main(flags("--only memora")) == 0
    assert "git clone https://github.com/geniesinc/Memora" in capsys.readouterr().out
