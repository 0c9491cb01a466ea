"""The installed commands, evaf and evaf-remember. In a checkout, run the scripts themselves.

The project's files import each other by plain names such as `models`. Putting their folder first
on the path, as Python does for a script, keeps anyone else's models.py out of the way.
"""

import importlib
import sys
from pathlib import Path


def _run(script: str) -> int:
    sys.path.insert(0, str(Path(__file__).resolve().parent))
    return importlib.import_module(script).main()


def run_all() -> int:
    return _run("run_all")


def remember() -> int:
    return _run("remember")
