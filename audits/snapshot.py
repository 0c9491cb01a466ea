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
from types import CellType, CodeType, FunctionType, LazyImportType, MappingProxyType, ModuleType
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
# Each job answers for its own method. A class's annotations lead to its line number.
LEFT_OUT = ("METHODS", "RANK", "PROCESSES", "__new__", "__annotate_func__")


class Untraceable(Exception):
    """Code from outside the project's modules, which may depend on anything at all."""


def snapshot(start: object) -> dict[str, str]:
    """A digest for `start`, under the key "", and for each name in the modules that it leads to."""
    modules: list[ModuleType] = []
    seen: dict[int, tuple[object, str]] = {}  # It holds each object, so that no id is used twice.

    def digest(value: Any) -> str:
        if value is None or isinstance(value, str | bytes | int | float):
            return repr(value)
        if value is ROOT:  # The project may be moved, and is still the same code.
            return "ROOT"
        if id(value) not in seen:
            seen[id(value)] = value, "a cycle"
            content = repr([type(value).__name__, *map(digest, parts(value))])
            seen[id(value)] = value, hashlib.sha256(content.encode()).hexdigest()[:20]
        return seen[id(value)][1]

    def is_ours(name: str, what: str) -> bool:
        """True for the project's modules, which are then followed, and False for a library's."""
        module = sys.modules.get(name)
        file, own = getattr(module, "__file__", None) or "", name.removeprefix("evaf.").split(".")
        homes = ROOT.joinpath(*own), ROOT.joinpath(*own, "__init__"), ROOT / "__init__"
        if module and (module is start or Path(file, ".").resolve().with_suffix("") in homes):
            modules.extend([module] * (module not in modules))
            return True
        if own[0] not in sys.stdlib_module_names and "-packages" not in file:
            raise Untraceable(f"{what} is defined outside the project's modules")
        return False

    def parts(value: Any) -> list[Any]:
        match value:
            case ModuleType():
                return [
                    _label(value) if is_ours(value.__name__, value.__name__) else value.__name__
                ]
            case LazyImportType():
                raise Untraceable("a lazy import loads its module only when it is used")
            case FunctionType():
                ours = is_ours(value.__globals__.get("__name__", ""), value.__name__)
                held = [c.cell_contents for c in value.__closure__ or () if c != CellType()]
                own = [value.__code__, value.__defaults__, value.__kwdefaults__] if ours else []
                return [value.__qualname__, *held, *own]
            case CodeType():
                late = (i.argval for i in dis.get_instructions(value) if i.opname == "IMPORT_NAME")
                for name in (
                    n for n in late if n.split(".")[0] in {p.stem for p in ROOT.iterdir()}
                ):
                    raise Untraceable(f"{value.co_name} imports {name} only when it runs")
                return [value.co_code, value.co_consts, value.co_names]
            case type(__module__=home, __name__=name):
                is_known = not is_ours(home, name) and getattr(sys.modules[home], name, 0) is value
                return [home, name] if is_known else [name, value.__bases__, _members(value)]
            case property() | staticmethod() | classmethod():
                return [getattr(value, part, None) for part in ("fget", "fset", "__func__")]
        if type(value) in (set, frozenset):
            return sorted(map(digest, value))
        if type(value) in (list, tuple, dict, MappingProxyType):
            return list(value if isinstance(value, list | tuple) else value.items())
        try:  # Anything else is what pickle would save of it.
            reduce = copyreg.dispatch_table.get(type(value), lambda v: v.__reduce_ex__(4))
            return [*reduce(value), getattr(value, "__wrapped__", None)]
        except TypeError:  # such as a lock
            return []

    found = {"": digest(start)}
    for module in modules:  # The list grows as we go.
        found |= {f"{_label(module)}.{k}": digest(v) for k, v in _members(module).items()}
    return found


def _label(module: ModuleType) -> str:
    return Path(module.__file__ or "").stem if module.__name__ == "__main__" else module.__name__


def _members(owner: object) -> dict[str, Any]:
    """Without Python's own notes, such as __file__."""
    own = {name: value for name, value in vars(owner).items() if name not in LEFT_OUT}
    return {name: value for name, value in own.items() if callable(value) or name[:2] != "__"}
