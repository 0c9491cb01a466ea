"""Mark submissions. Each is a student's folder, or one file. This runs their code: use a sandbox.

    python exercises/grade.py class/*
    python exercises/grade.py /autograder/submission --json /autograder/results/results.json

Each exercise is set into the reference code by itself, and meets the tests that lie here. So one
mistake costs one exercise, and edits to the tests count for nothing.
"""

import argparse
import json
import multiprocessing
import os
import re
import runpy
import sys
import tempfile
import traceback
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from exercises.graft import Graft, Unusable
from exercises.student_copy import EXERCISES, ROOT, tests_of, write_copy

POINTS = 10  # for an exercise, shared evenly among its tests
STARTING = 120  # seconds for a process to import PyTorch


def run_tests(copy: Path, file: Path, names: list[str], pipe: Connection) -> None:
    """In a process of its own: send nothing for a test that passes, and else the reason."""
    import torch

    torch.set_num_threads(1)
    os.chdir(copy)
    sys.path[:] = [str(copy), str(copy / "tests"), *(p for p in sys.path if p != str(ROOT))]
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    pipe.send("ready")
    tests: dict[str, Any] = {}
    for name in names:
        try:
            tests = tests or runpy.run_path(str(file))
            tests[name]()
            pipe.send("")
        except BaseException as error:
            is_hint = isinstance(error, AssertionError) and str(error)
            pipe.send((is_hint or traceback.format_exception_only(error)[-1].strip())[:300])


def reasons(copy: Path, file: Path, names: list[str], seconds: float) -> Iterator[str]:
    """For each test, why it failed. After a hang or a crash, a new process takes the next one."""
    forks = "forkserver" in multiprocessing.get_all_start_methods()
    context: Any = multiprocessing.get_context("forkserver" if forks else "spawn")
    if forks:  # The slow imports then happen once.
        context.set_forkserver_preload(["torch._dynamo", "huggingface_hub.utils", "pytest"])
    names = list(names)
    while names:
        inbox, outbox = context.Pipe(duplex=False)
        (process := context.Process(target=run_tests, args=(copy, file, names, outbox))).start()
        outbox.close()
        is_ready = False
        try:
            is_ready = inbox.poll(STARTING) and inbox.recv() == "ready"
            while is_ready and names and inbox.poll(seconds):
                yield inbox.recv()
                names.pop(0)
            ending = f"It ran for more than {seconds:g} seconds."
        except EOFError:
            ending = "It ended the Python process."
        finally:
            process.kill()
            process.join()
        if not is_ready:  # That is no fault of the student's.
            raise SystemExit("error: the tests' process did not start. Give it more memory.")
        if names:
            yield ending
            names.pop(0)


def mark(submission: Path, number: int, seconds: float) -> dict[str, Any]:
    """One entry of Gradescope's `tests`."""
    (file, functions), tests = EXERCISES[number], tests_of(number)
    names = re.findall(r"(?m)^def (test_\w+)", tests.read_text())
    with tempfile.TemporaryDirectory() as folder:
        write_copy(copy := Path(folder), [], [])
        try:
            Graft(submission, copy).take(file, functions)
            found = list(reasons(copy, tests, names, seconds))
        except (Unusable, RecursionError) as error:
            found = [f"{error}."] * len(names)
    lines = [f"{name}: {reason}" for name, reason in zip(names, found, strict=True) if reason]
    return {
        "number": str(number),
        "name": f"Exercise {number}: {tests.stem.split('_')[2]}",
        "score": round(POINTS * found.count("") / len(found), 2),
        "max_score": POINTS,
        "status": "failed" if lines else "passed",
        "output": found[0] if len(set(found)) == 1 else "\n".join(lines),
    }


def main() -> None:
    from support.console import printable
    from support.tables import markdown

    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("submissions", type=Path, nargs="+", metavar="SUBMISSION")
    add("--json", type=Path, metavar="FILE", help="for one submission: Gradescope's results")
    add("--only", type=int, nargs="+", choices=EXERCISES, default=EXERCISES, metavar="N")
    add("--timeout", type=float, default=15, help="seconds for a test (default: 15)")
    args = parser.parse_args()
    if args.json and len(args.submissions) > 1:
        parser.error("--json takes one submission at a time.")
    for path in [*args.submissions, *([args.json.parent] if args.json else [])]:
        if not path.exists():
            parser.error(f"there is no {path}.")

    numbers = sorted(set(args.only))
    grid = [["submission", *map(str, numbers), f"of {POINTS * len(numbers)}"]]
    for submission in args.submissions:
        entries = [mark(submission.resolve(), number, args.timeout) for number in numbers]
        for entry in entries:
            for line in entry["output"].splitlines():
                print(printable(f"{submission}, exercise {entry['number']}: {line}"), flush=True)
        scores = [entry["score"] for entry in entries]
        grid.append([printable(str(submission)), *(f"{s:g}" for s in [*scores, sum(scores)])])
    print(markdown(grid))
    if args.json:
        args.json.write_text(json.dumps({"tests": entries}, indent=1))


if __name__ == "__main__":
    main()
