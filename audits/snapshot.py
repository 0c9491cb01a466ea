"""Digests of the code as it stands in memory, so that saved work is reused by that code alone.

Digests of files would miss whatever a program changes at run time, such as `Rag.TOP = 5`, and would
count files that have nothing to do with the run. So this follows live objects, from a module to its
functions, classes and constants, and on to the project's other modules that those lead to.
"""

import copyreg
import dis
import hashlib
import sys
from pathlib import Path
from types import CellType, CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
# Each job answers for its own method. The other three never change a result.
LEFT_OUT = ("METHODS", "RANK", "PROCESSES", "_tiles")


class Untraceable(Exception):
    """Code from outside the project's modules, which may depend on anything at all."""


def snapshot(start: object) -> dict[str, str]:
    """A digest for `start`, under the key "", and for each name in the modules that it leads to."""
    modules: list[ModuleType] = []
    seen: dict[int, tuple[object, str]] = {}  # It holds each object, so that no id is used twice.

    def digest(value: Any) -> str:
        if value is None or isinstance(value, str | bytes | int | float):
            return repr(value)
        if id(value) not in seen:
            seen[id(value)] = value, "a cycle"
            content = repr([type(value).__name__, *map(digest, parts(value))])
            seen[id(value)] = value, hashlib.sha256(content.encode()).hexdigest()[:20]
        return seen[id(value)][1]

    def is_ours(module: ModuleType | None, what: str) -> bool:
        if module is not None and (module is start or _in_project(module)):
            if module not in modules:
                modules.append(module)
            return True
        if module is None or not _installed(module):
            raise Untraceable(f"{what} is defined outside the project's modules")
        return False

    def parts(value: Any) -> list[Any]:
        if isinstance(value, ModuleType):
            is_ours(value, _name(value))
            return [_name(value)]
        if isinstance(value, FunctionType):
            ours = is_ours(sys.modules.get(value.__globals__.get("__name__", "")), value.__name__)
            held = [c.cell_contents for c in value.__closure__ or () if c != CellType()]
            own = [value.__code__, value.__defaults__, value.__kwdefaults__] if ours else []
            return [value.__qualname__, *held, *own]
        if isinstance(value, CodeType):
            _refuse_late_imports(value)
            return [value.co_code, value.co_consts, value.co_names]
        if isinstance(value, type):
            home, name = sys.modules.get(value.__module__), value.__name__
            if not is_ours(home, name) and getattr(home, name, None) is value:
                return [value.__module__, name]
            return [name, value.__bases__, _members(value)]
        if isinstance(value, property):
            return [value.fget, value.fset]
        if isinstance(value, staticmethod | classmethod):
            return [value.__func__]
        if type(value) in (set, frozenset):
            return sorted(map(digest, value))
        if type(value) in (dict, MappingProxyType):
            return list(value.items())
        if type(value) in (list, tuple):
            return list(value)
        try:  # Anything else is what pickle would save of it.
            reduce = copyreg.dispatch_table.get(type(value), lambda v: v.__reduce_ex__(4))
            return [*reduce(value), getattr(value, "__wrapped__", None)]
        except TypeError:  # such as a lock
            return []

    found = {"": digest(start)}
    for module in modules:  # The list grows as we go.
        found |= {f"{_name(module)}.{k}": digest(v) for k, v in _members(module).items()}
    return found


def _members(owner: object) -> dict[str, Any]:
    """Without Python's own notes, such as __file__, and the __new__ that it makes for a tuple."""
    return {
        name: value
        for name, value in vars(owner).items()
        if name not in (*LEFT_OUT, "__new__") and (callable(value) or not name.startswith("__"))
    }


def _file(module: ModuleType) -> str:
    return vars(module).get("__file__") or ""


def _name(module: ModuleType) -> str:
    return Path(_file(module)).stem if module.__name__ == "__main__" else module.__name__


def _in_project(module: ModuleType) -> bool:
    place = ROOT.joinpath(*module.__name__.split("."))
    return Path(_file(module)).resolve() in (place.with_suffix(".py"), place / "__init__.py")


def _installed(module: ModuleType) -> bool:
    standard = module.__name__.partition(".")[0] in sys.stdlib_module_names
    return standard or "-packages" in _file(module)


def _refuse_late_imports(code: CodeType) -> None:
    for name in (i.argval for i in dis.get_instructions(code) if i.opname == "IMPORT_NAME"):
        top = ROOT / name.partition(".")[0]
        if top.is_dir() or top.with_suffix(".py").is_file():
            raise Untraceable(f"{code.co_name} imports {name} only when it runs")
