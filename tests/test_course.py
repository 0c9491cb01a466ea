"""The exercises' tests pass when solved, since they run with the rest. Here they must fail."""

import ast
import functools
import importlib
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from exercises.student_copy import EXERCISES, ROOT, blank, write_copy

FUNCTIONS = [(number, name) for number, (_, names) in EXERCISES.items() for name in names]
HALVES = "x.chunk(2, dim=-1)"
WRONG_ANSWERS = {
    "alpha without the rank": (1, "update", "(self.alpha / rank)", "self.alpha"),
    "B starts at random": (1, "new_adapter", "torch.zeros", "torch.randn"),
    "the other RoPE pairing": (2, "rope", HALVES, "x[..., ::2], x[..., 1::2]"),
    "heads tiled, not grouped": (
        3,
        "attend",
        "k.repeat_interleave(group, dim=0), v.repeat_interleave(group, dim=0)",
        "k.repeat(group, 1, 1), v.repeat(group, 1, 1)",
    ),
    "no scale": (3, "attend", "** 0.5", "** 0"),
    "scoring the prompt's tokens": (4, "passage", "1 + shared - cut", "1"),
    "a mean for the sum": (4, "score", "values.sum()", "values.mean()"),
    "a dot product for the cosine": (
        5,
        "add",
        "np.linalg.norm(vectors, axis=1, keepdims=True)",
        "1",
    ),
    "a sum for the gate's product": (
        6,
        "admission",
        "is_news * is_on_topic",
        "is_news + is_on_topic",
    ),
    "surprise under the initial adapter": (
        6,
        "select",
        "event, self.current",
        "event, self.initial",
    ),
    "anchored to the last adapter": (7, "write", "distance(initial)", "distance(adapter)"),
    "no replay": (7, "consolidate", "self.buffer + replay", "self.buffer"),
    "one event for each write": (8, "matched_gate", "1), settings.buffer)", "1), 1)"),
    "drawn from the warm-up too": (8, "matched_gate", "[settings.warmup,", "[0,"),
    "drawn from before the last write": (8, "matched_gate", "range(before + 1", "range(6"),
}


def failures(monkeypatch, number, name, change):
    """What an exercise's tests raise when one function is taken from changed source."""
    file = EXERCISES[number][0]
    module = importlib.import_module(file.removesuffix(".py").replace("/", "."))
    owners = [module, *(value for value in vars(module).values() if isinstance(value, type))]
    function = next(vars(owner)[name] for owner in owners if name in vars(owner))
    function = getattr(function, "__wrapped__", function)
    nodes = ast.walk(ast.parse(change((ROOT / file).read_text("utf-8"))))
    node = next(node for node in nodes if isinstance(node, ast.FunctionDef) and node.name == name)
    node.decorator_list, scope = [], dict(vars(module))
    exec(compile(ast.Module([node], []), file, "exec"), scope)
    monkeypatch.setattr(function, "__code__", scope[name].__code__)
    raised = set()
    for test in graders(number):
        try:
            test()
        except (AssertionError, NotImplementedError) as error:
            raised.add(type(error))
    return raised


@functools.cache
def graders(number):
    (path,) = ROOT.glob(f"tests/exercises/test_{number}_*.py")
    return [value for name, value in runpy.run_path(str(path)).items() if name.startswith("test_")]


@pytest.mark.parametrize(("number", "name"), FUNCTIONS)
def test_each_blank_fails(monkeypatch, number, name):
    assert not failures(monkeypatch, number, name, lambda source: source)
    found = failures(monkeypatch, number, name, lambda source: blank(source, name, number))
    assert found == {NotImplementedError}


@pytest.mark.parametrize("mistake", WRONG_ANSWERS)
def test_each_usual_mistake_fails(monkeypatch, mistake):
    number, name, right, wrong = WRONG_ANSWERS[mistake]
    found = failures(monkeypatch, number, name, lambda source: source.replace(right, wrong))
    assert found == {AssertionError}


def test_the_students_copy_fails_every_test_and_holds_no_solution(tmp_path):
    write_copy(tmp_path, list(EXERCISES))
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert not [path for path in files if ".git" in path.parts or path.suffix == ".pyc"]
    text = "\n".join(path.read_text("utf-8") for path in files if path.suffix in (".py", ".md"))
    for number, name in FUNCTIONS:
        source = (ROOT / EXERCISES[number][0]).read_text("utf-8")
        removed = set(source.split("\n")) - set(blank(source, name, number).split("\n"))
        assert not [line for line in removed if len(line.strip()) > 30 and line.strip() in text]
    command = [sys.executable, "-m", "pytest", "--tb=no"]
    summary = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert re.fullmatch(r"\d+ failed in .*", summary.splitlines()[-1].strip("= "))


def test_the_assignments_name_their_functions_and_their_tests():
    text = Path(ROOT, "exercises", "README.md").read_text("utf-8")
    for number, (_, names) in EXERCISES.items():
        (path,) = ROOT.glob(f"tests/exercises/test_{number}_*.py")
        section = text.split(f"\n## {number}. ")[1].split("\n## ")[0]
        assert f"pytest tests/exercises/{path.name}" in section
        assert all(f"{name}`" in section for name in names)
