"""exercises/grade.py on submissions as students hand them in."""

import json
import shutil
import subprocess
import sys

import pytest

from exercises.student_copy import EXERCISES, ROOT, write_copy


def grade(*arguments, status=0):
    command = [sys.executable, ROOT / "exercises/grade.py", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def edit(path, *changes):
    text = path.read_text()
    for old, new in zip(changes[::2], changes[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    path.write_text(text)


@pytest.fixture
def solved(tmp_path):
    write_copy(tmp_path / "ann", EXERCISES, [])
    return tmp_path / "ann"


def marks(folder, *more):
    grade(folder, "--json", folder.parent / "results.json", *more)
    return json.loads((folder.parent / "results.json").read_bytes())["tests"]


def test_each_fault_costs_its_own_exercise_and_is_explained(solved):
    edit(solved / "lora.py", "(self.alpha / rank)", "self.alpha")  # 4 and 7 rest on this.
    (solved / "tests/exercises/test_1_lora.py").write_text("def test_nothing(): pass")
    edit(solved / "models.py", "x.chunk(2, dim=-1)", "x.chunk(2, dim=-1")  # 3 shares the file.
    edit(solved / "baselines.py", "            return []", "            while True: pass")
    edit(solved / "evaf.py", '"no news", valence, surprise)', '"no news" valence, surprise)')
    edit(
        solved / "audits/gate.py", "    chosen: set", "    import os; os._exit(0)\n    chosen: set"
    )
    (solved / "audits/meaning.py").unlink()
    found = marks(solved, "--timeout", "8")
    assert [entry["number"] for entry in found] == list("123456789")
    assert [entry["score"] for entry in found] == [8.33, 0, 10, 10, 8, 0, 10, 0, 0]
    assert {entry["max_score"] for entry in found} == {10}
    line = 1 + (solved / "evaf.py").read_text().partition('"no news" v')[0].count("\n")
    reasons = ["alpha / rank", "models.py: line", "", "", "more than 8 seconds"]
    reasons += [f"line {line} does not parse", "", "ended the Python process", "file is missing"]
    for entry, reason in zip(found, reasons, strict=True):
        assert reason in entry["output"] and (entry["status"] == "passed") == (not reason)


def test_helpers_and_imports_come_along_and_other_edits_do_not(solved):
    (solved / "mine.py").write_text("from math import sqrt\n\ndef root(x):\n    return sqrt(x)\n")
    edit(
        solved / "lora.py",
        *("import torch\n", "import torch\nimport mine\nimport not_installed\nONE = 1\n"),
        *("size_in**-0.5", "later(size_in)"),
        *("(self.alpha / rank)", "self.scale(rank)"),
        *(
            "    def tensors",
            "    def scale(self, r):\n        return self.alpha / r\n\n    def tensors",
        ),
        *("b, alpha)\n", "b, alpha)\n\ndef later(n):\n    return ONE / mine.root(n)\n"),
        *("*self.a.values(), ", ""),
    )
    edit(
        solved / "models.py",
        "q.shape[-1] ** 0.5",
        "ONE * root(q.shape[-1])",
        "q / ONE *",
        "ONE * q /",
    )
    edit(solved / "models.py", "import Adapter", "import Adapter, ONE\nfrom mine import *")
    edit(solved / "baselines.py", "self.blocks", "self.rows")
    edit(
        solved / "evaf.py",
        *("self.buffer.append(event)", "self.admit(event)"),
        *("        self.warmup: list", "        self.admitted = 0\n        self.warmup: list"),
        "    def is_due",
        "    def admit(self, e):\n        self.admitted += 1\n        self.buffer.append(e)\n\n"
        "    def is_due",
    )
    path = solved / "baselines.py"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert [entry["output"] for entry in marks(solved, "--only", *"1356")] == [""] * 4


def test_a_class_gets_a_table_however_its_files_lie(solved, tmp_path):
    write_copy(tmp_path / "bob" / "unzipped", EXERCISES, EXERCISES)
    (tmp_path / "cy").mkdir()
    shutil.copy(solved / "audits/gate.py", tmp_path / "cy")
    printed = grade(
        solved, tmp_path / "bob", tmp_path / "cy", solved / "baselines.py", "--only", "5", "8"
    )
    rows = [line.replace(" ", "").split("|")[2:-1] for line in printed.splitlines()[-4:]]
    assert rows == [["10", "10", "20"], ["0", "0", "0"], ["0", "10", "10"], ["10", "0", "10"]]
    assert "bob, exercise 5: NotImplementedError" in printed
    assert "one submission" in grade(solved, solved, "--json", tmp_path / "x", status=2)
    assert "there is no" in grade(tmp_path / "nobody", status=2)
