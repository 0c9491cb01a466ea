"""The command, from its flags to its files, on tiny checkpoints."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from chats import write_memora

import run_all
from audits import TABLES, figures
from audits.study import METHODS, ROUTES, Study
from support import jobs
from support.tables import METRICS

ROOT = Path(run_all.__file__).parent
SMALL = "--users 2 --events 20 --seeds 100 --rank 4 --write-steps 2 --warmup 3 --buffer 2"
CHEAP = "--only depth --methods rag evaf naive"


@pytest.fixture
def flags(folders, tmp_path):
    def make(more="", model="gpt2", out="out"):
        places = ["--model", folders.get(model, model), "--embedder", folders["bert"]]
        return [*places, "--out", str(tmp_path / out), *SMALL.split(), *more.split()]

    return make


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
    assert [verdict["verdict"] for verdict in found["verdicts"]] == ["unclear"] * 9
    tables = (out / "tables.md").read_text()
    assert tables in capsys.readouterr().out
    assert max(map(len, tables.splitlines())) <= 100
    assert tables.isascii()
    assert "Of 7 stale-item checks, 5 are scored." in tables
    for name in (name for names in figures.PICTURES.values() for name in names):
        assert f"({name})" in (out / "report.md").read_text()
        assert (out / name).read_bytes().startswith(b"\x89PNG")


@pytest.fixture
def no_matplotlib(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)


def test_quick_says_what_it_leaves_out(flags, tmp_path, capsys, no_matplotlib):
    assert run_all.main(flags("--quick")) == 0
    rows = results(tmp_path / "out")["rows"]
    assert {row["table"] for row in rows} == {"depth", "wording"}
    assert "naive" not in {row["method"] for row in rows}
    printed = capsys.readouterr().out
    assert "leaves out naive" in printed
    assert "Install matplotlib" in printed


def test_an_interrupted_run_resumes_to_the_same_tables(flags, tmp_path, monkeypatch, no_matplotlib):
    run, ran = Study.run, []
    run_all.main(flags(CHEAP, out="whole"))

    def interrupted(study, name, *rest):
        ran.append(name)
        if len(ran) == 2:
            raise KeyboardInterrupt
        return run(study, name, *rest)

    monkeypatch.setattr(Study, "run", interrupted)
    assert run_all.main(flags(CHEAP)) == 130
    assert run_all.main(flags(CHEAP)) == 0
    assert ran == ["rag", "evaf", "evaf", "naive"]
    assert results(tmp_path / "out")["rows"] == results(tmp_path / "whole")["rows"]


@pytest.mark.parametrize("changed", ["nothing", "setting", "weights", "source"])
def test_saved_work_is_reused_only_if_nothing_changed(
    changed, flags, folders, tmp_path, monkeypatch, capsys, no_matplotlib
):
    model, code = shutil.copytree(folders["gpt2"], tmp_path / "model"), tmp_path / "code"
    code.mkdir()
    (code / "evaf.py").write_text("STEPS = 5")
    monkeypatch.setattr(jobs, "ROOT", code)
    command = flags("--only depth --methods frozen", model=str(model))
    run_all.main(command)
    if changed == "setting":
        command += ["--anchor", "0.5"]
    elif changed == "source":
        (code / "evaf.py").write_text("STEPS = 6")
    elif changed == "weights":
        path = model / "model.safetensors"
        path.write_bytes(path.read_bytes()[:-4] + bytes(4))
    run_all.main(command)
    assert ("are reused" in capsys.readouterr().out) == (changed == "nothing")


def test_two_processes_print_the_same_tables_once(flags, tmp_path, no_matplotlib):
    more = "--only depth --methods rag evaf naive consensus --users 4"
    run_all.main(flags(more, out="one"))
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    torchrun = (
        f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    )
    command = [sys.executable, *torchrun.split(), str(ROOT / "run_all.py"), *flags(more)]
    # The console is not UTF-8 either.
    printed = subprocess.check_output(
        command, env=os.environ | {"PYTHONIOENCODING": "ascii"}, text=True
    )
    assert printed.count((tmp_path / "one" / "tables.md").read_text()) == 1


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("--model gtp2", "neither a known model nor a folder"),
        ("--users 3", "must be even"),
        ("--events 0", "--events takes a number"),
        ("--anchor nan", "--anchor takes a number"),
        ("--only nothing", "invalid choice"),
        ("--device gpu", "--device takes"),
        ("--seeds -1", "--seeds takes"),
        (f"--out {os.devnull}/out", "cannot write to"),
        ("--memora nowhere", "nowhere holds no Memora data"),
    ],
)
def test_bad_flags_are_refused_before_the_model_is_loaded(
    flags, monkeypatch, capsys, more, message
):
    monkeypatch.setattr(run_all, "load_model", lambda *_: pytest.fail("loaded the model"))
    assert run_all.main(flags(more)) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("error: ")
    assert message in line


def test_a_run_that_diverges_is_not_scored(flags, tmp_path, capsys):
    assert run_all.main(flags("--only depth --methods naive --learning-rate 1e30")) == 1
    assert "not finite" in capsys.readouterr().err
    assert not list((tmp_path / "out").rglob("*.json"))


def test_without_its_data_memora_prints_the_clone_command(flags, capsys):
    assert run_all.main(flags("--only memora")) == 0
    assert "git clone https://github.com/geniesinc/Memora" in capsys.readouterr().out
