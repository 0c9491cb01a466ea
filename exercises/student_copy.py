"""Write a student's copy of the project, with the bodies of the exercises' functions blanked.

    python exercises/student_copy.py ../evaf-course          every exercise
    python exercises/student_copy.py ../evaf-week-2 3 4      1 and 2 are solved, 3 and 4 are set

Later exercises are blank too, so a copy never gives away a week that is still to come. It has no
git history, no model answers, and none of the benchmarks or tests that restate a solution.
"""

import argparse
import ast
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
EXERCISES = {
    1: ("lora.py", ["update", "new_adapter"]),
    2: ("models.py", ["rope_turns", "rope"]),
    3: ("models.py", ["attend"]),
    4: ("lm/scoring.py", ["passage", "score"]),
    5: ("baselines.py", ["add", "search"]),
    6: ("evaf.py", ["admission", "select"]),
    7: ("evaf.py", ["write", "consolidate"]),
    8: ("audits/gate.py", ["matched_gate"]),
    9: ("audits/meaning.py", ["ask_turned"]),
}
NEEDS = {4: [1, 3], 7: [1, 3, 4]}  # the exercises without which one's tests cannot pass
WORDINGS = "support/attitudes.py"
COPIED = """
    *.py *.md *.toml requirements*.txt Makefile LICENSE .gitignore audits/*.py journal/*.py lm/*.py
    support/*.py docs/*.md docs/results/* examples/* install/*.py exercises/README.md
    tests/conftest.py tests/tiny.py
""".split()


def blank(source: str, name: str, number: int) -> str:
    """The source, with all of the named function after its docstring taken out."""
    nodes = ast.walk(ast.parse(source))
    (function,) = (n for n in nodes if isinstance(n, ast.FunctionDef) and n.name == name)
    if not ast.get_docstring(function):
        raise ValueError(f"{name} needs a docstring, which is the student's specification")
    lines, docstring = source.split("\n"), function.body[0]
    stub = " " * docstring.col_offset + f'raise NotImplementedError("exercise {number}")'
    return "\n".join([*lines[: docstring.end_lineno], stub, *lines[function.end_lineno :]])


def tests_of(number: int) -> Path:
    return next(ROOT.glob(f"tests/exercises/test_{number}_*.py"))


def write_copy(folder: Path, tested: Iterable[int], blanked: Iterable[int]) -> None:
    for path in [*(p for pattern in COPIED for p in ROOT.glob(pattern)), *map(tests_of, tested)]:
        target = folder / path.relative_to(ROOT)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, target)
    for number in blanked:
        file, names = EXERCISES[number]
        source = (folder / file).read_text()
        for name in names:
            source = blank(source, name, number)
        (folder / file).write_text(source)
        if number == 9:  # Its solution's wordings lie in another file.
            words = (folder / WORDINGS).read_text()
            (folder / WORDINGS).write_text(re.sub(r".*turned_tastes.*\n", "", words))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="must not exist yet")
    parser.add_argument("numbers", type=int, nargs="*", help="default: all")
    parser.add_argument("--solve-the-rest", action="store_true", help="blank only those numbers")
    args = parser.parse_intermixed_args()
    if not set(args.numbers) <= EXERCISES.keys():
        parser.error(f"the exercises are numbered from 1 to {len(EXERCISES)}.")
    try:
        args.folder.mkdir(parents=True)
    except OSError as error:
        parser.error(f"cannot make {args.folder} ({error.strerror}). Name a new folder.")
    numbers = set(args.numbers or EXERCISES)
    blanked = numbers if args.solve_the_rest else {n for n in EXERCISES if n >= min(numbers)}
    tested = numbers | {need for n in numbers for need in NEEDS.get(n, []) if need in blanked}
    write_copy(args.folder, tested, blanked)
    print(f"Wrote {args.folder}, with tests for {sorted(tested)} and blanks for {sorted(blanked)}.")
    print("Students start at exercises/README.md.")


if __name__ == "__main__":
    main()
