"""Imports run one way, and the product needs no library beyond those that it declares."""

import ast
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
FLOORS = [
    "support",
    "lora",
    "models",
    "lm",
    "evaf protocol",
    "baselines consensus",
    "probes",
    "audits journal",
    "run_all remember",
]
FLOOR = {name: number for number, names in enumerate(FLOORS) for name in names.split()}
LIBRARIES = {"torch", "tiktoken", "numpy", "safetensors", "huggingface_hub", "tqdm", "matplotlib"}
FILES = [*ROOT.glob("*.py"), *(path for name in FLOOR for path in ROOT.glob(f"{name}/*.py"))]


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.relative_to(ROOT).as_posix())
def test_a_file_imports_only_from_below(path):
    own, imported = path.relative_to(ROOT).with_suffix("").parts[0], set()
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            imported |= {alias.name.partition(".")[0] for alias in node.names}
            dotted = {alias.name.partition(".")[0] for alias in node.names if "." in alias.name}
            assert not dotted & FLOOR.keys(), "Only `from lm import device` survives an install."
        elif isinstance(node, ast.ImportFrom):
            imported.add(node.module.partition(".")[0])
    below = {name for name in FLOOR if FLOOR[name] < FLOOR.get(own, len(FLOORS))}
    assert imported <= {own, *below, *LIBRARIES, *sys.stdlib_module_names}
