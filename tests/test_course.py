"""The exercises' tests pass when solved, since they run with the rest. Here they must fail."""

import ast
import functools
import importlib
import re
import runpy
import subprocess
import sys
import warnings

import pytest
from mutants import mutants

from exercises import student_copy
from exercises.student_copy import EXERCISES, ROOT, blank

FUNCTIONS = [(number, name) for number, (_, names) in EXERCISES.items() for name in names]
FUSED = "F.scaled_dot_product_attention(q, k, v, visible).transpose"
# Mistakes that are more than one small change from a solution.
WRONG_ANSWERS = [
    (1, "new_adapter", "uniform_(-bound, bound,", "uniform_(0, bound,"),
    (1, "new_adapter", "size_in**-0.5", "1 / size_in"),
    (1, "new_adapter", "uniform_(-bound, bound,", "normal_(0, 0.01,"),
    (1, "new_adapter", "torch.Generator().manual_seed", "torch.manual_seed"),
    (2, "rope", "x.chunk(2, dim=-1)", "x[..., ::2], x[..., 1::2]"),
    (3, "attend", "q.shape[-1] **", "(len(q) * q.shape[-1]) **"),
    (3, "attend", "k.repeat_interleave(group, dim=0)", "k.repeat(group, 1, 1)"),
    (3, "attend", "(weights @ v).transpose", FUSED),
    (4, "score", "for pair in pairs], adapter)", "for pair in pairs], None)"),
    (4, "passage", "tokens[cut : cut + room]", "tokens[-room:]"),
    (4, "passage", "(self.config.start_token, *tokens", "(0, *tokens"),
    (6, "select", 'Note("no news", valence, surprise)', 'Note("no news", surprise, valence)'),
    (6, "select", "<= settings.write_threshold", "<= 0.5"),
    (6, "select", "self.gate(", "admission("),
    (7, "write", "kit.lm.loss(texts, student)", "kit.lm.loss(texts[:1], student)"),
    (7, "write", "train(kit,", "train(replace(kit, settings=Settings(learning_rate=0.005)),"),
    (7, "consolidate", "replay = rng.sample(", "replay = self.written[-4:] or rng.sample("),
    (7, "consolidate", 'random.Random(f"{self.seed} {len(self.writes)}")', "random"),
    (8, "matched_gate", "rng.sample", "random.sample"),
    (9, "ask_turned", "template.format", '"What {noun} does {name} want?".format'),
]
# Small changes that leave a function doing all that its docstring says.
HARMLESS = [
    "len(k))) >= 1:",  # To repeat once is to do nothing.
    "len(k))) > 0:",
    "len(q) // len(v))) > 1",  # k and v have one shape, and q has their head size.
    "q / k.shape[-1] ** 0.5",
    "q / v.shape[-1] ** 0.5",
    "common_start(tokens, own)",
    "tokens[cut:shared + room]",  # Where that differs from cut + room, both lie past the end.
    "f'{self.seed}{len(self.writes)}'",
    "f'{self.seed} {self.writes}'",
    "*writes], writes):",
    "settings: event.step in chosen",
]


@functools.cache
def graders(number):
    names = runpy.run_path(str(student_copy.tests_of(number)))
    return [value for name, value in names.items() if name.startswith("test_")]


def definition(number, name, change=str):
    nodes = ast.walk(ast.parse(change((ROOT / EXERCISES[number][0]).read_text())))
    return next(node for node in nodes if isinstance(node, ast.FunctionDef) and node.name == name)


def failures(monkeypatch, number, node):
    """What an exercise's tests raise, one by one, when a function has this definition."""
    module = importlib.import_module(EXERCISES[number][0].removesuffix(".py").replace("/", "."))
    owners = [module, *(value for value in vars(module).values() if isinstance(value, type))]
    function = next(vars(owner)[node.name] for owner in owners if node.name in vars(owner))
    node.decorator_list, scope = [], dict(vars(module))
    with warnings.catch_warnings(action="ignore"), monkeypatch.context() as patch:
        exec(ast.unparse(ast.fix_missing_locations(node)), scope)
        patch.setattr(
            getattr(function, "__wrapped__", function), "__code__", scope[node.name].__code__
        )
        for test in graders(number):
            try:
                test()
            except Exception as error:
                yield error


@pytest.mark.parametrize(("number", "name"), FUNCTIONS)
def test_each_blank_fails(monkeypatch, number, name):
    assert not list(failures(monkeypatch, number, definition(number, name)))
    node = definition(number, name, lambda source: blank(source, name, number))
    assert set(map(type, failures(monkeypatch, number, node))) == {NotImplementedError}


@pytest.mark.parametrize(("number", "name", "right", "wrong"), WRONG_ANSWERS)
def test_each_usual_mistake_fails_with_a_hint(monkeypatch, number, name, right, wrong):
    node = definition(number, name, lambda source: source.replace(right, wrong))
    found = list(failures(monkeypatch, number, node))
    assert any(type(error) is AssertionError and len(str(error).split()) > 2 for error in found)


@pytest.mark.parametrize(("number", "name"), FUNCTIONS)
def test_no_mutant_that_changes_behaviour_survives(monkeypatch, number, name):
    def survives(node):
        return next(failures(monkeypatch, number, node), None) is None

    everyone = list(mutants(definition(number, name)))
    assert len(everyone) > 10
    survivors = [line for line, node in everyone if survives(node)]
    assert [line for line in survivors if not any(sign in line for sign in HARMLESS)] == []


def test_every_assertion_of_an_exercise_has_a_hint():
    for number in EXERCISES:
        nodes = ast.walk(ast.parse(student_copy.tests_of(number).read_text()))
        assert all(node.msg for node in nodes if isinstance(node, ast.Assert))


def copy_for(folder, *arguments):
    command = [sys.executable, ROOT / "exercises/student_copy.py", folder, *arguments]
    subprocess.run(command, check=True, capture_output=True)
    text = "\n".join(p.read_text() for p in folder.rglob("*") if p.suffix in (".py", ".md"))
    solved = set()
    for number, name in FUNCTIONS:
        source = (ROOT / EXERCISES[number][0]).read_text()
        removed = set(source.split("\n")) - set(blank(source, name, number).split("\n"))
        solved |= {number for line in removed if len(line.strip()) > 45 and line.strip() in text}
    return solved, sorted(int(path.name[5]) for path in folder.glob("tests/exercises/*"))


def test_the_students_copy_fails_every_test_and_holds_no_solution(tmp_path):
    folder = tmp_path / "copy"
    assert copy_for(folder) == (set(), list(EXERCISES))
    assert not re.search("Never offer|turned_", (folder / "support/attitudes.py").read_text())
    assert [path.name for path in folder.glob("exercises/*")] == ["README.md"]
    assert not [path for path in folder.rglob("*") if path.name == ".git" or path.suffix == ".pyc"]
    command = [sys.executable, "-m", "pytest", "--tb=no"]
    summary = subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout
    assert re.fullmatch(r"\d+ failed in .*", summary.splitlines()[-1].strip("= "))


@pytest.mark.parametrize(
    ("arguments", "solved", "tested"),
    [
        ("1 2", set(), [1, 2]),
        ("3 7", {1, 2}, [3, 4, 7]),
        ("3 7 --solve-the-rest", {1, 2, 4, 5, 6, 8, 9}, [3, 7]),
    ],
)
def test_a_weekly_copy_gives_away_no_later_week(tmp_path, arguments, solved, tested):
    assert copy_for(tmp_path / "copy", *arguments.split()) == (solved, tested)


def test_the_assignments_name_their_functions_and_tests_and_have_model_answers():
    text, answers = ((ROOT / "exercises" / f).read_text() for f in ("README.md", "teaching.md"))
    for number, (file, names) in EXERCISES.items():
        section = text.split(f"\n## {number}. ")[1].split("\n## ")[0]
        assert f"pytest tests/exercises/{student_copy.tests_of(number).name}" in section
        assert file in section and all(f"{name}`" in section for name in names)
        assert f"\n{number}. " in answers
