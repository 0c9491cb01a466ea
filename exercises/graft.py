"""Set one exercise's functions from a submission into a copy of the reference code.

With them come the helpers, constants and imports that they use and the reference lacks. Whatever
the reference has stays as it is, so a student's other mistakes and edits do not come along.
"""

import ast
import re
from collections.abc import Iterable, Sequence
from importlib.util import decode_source
from itertools import pairwise
from pathlib import Path
from typing import Any


class Unusable(Exception):
    """The reason that a submission has no answer to an exercise."""


def parse_what_parses(source: str, faults: dict[str, str], line: int = 0) -> list[Any]:
    """The statements of source that starts after `line`. One that is malformed goes to `faults`."""
    indent = source[: len(source) - len(source.lstrip(" "))] if line else ""
    try:
        tree: Any = ast.parse("\n" * (line - bool(indent)) + "if 1:\n" * bool(indent) + source)
        return tree.body[0].body if indent else tree.body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        fault = f"line {getattr(error, 'lineno', line + 1)} does not parse"
    opening = (
        rf"(?m)^(?:{indent}@.*\n)*{indent}(?:def |class |lazy |import |from .* import |\w+ = )"
    )
    if starts := [found.start() for found in re.finditer(opening, source) if found.start()]:
        parts = [
            (source[i:j], line + source.count("\n", 0, i)) for i, j in pairwise([0, *starts, None])
        ]
        return [*parse_what_parses(part, faults, at) for part, at in parts]
    named, method = (
        re.search(r"(?m)^ *(def|class) (\w+)", source),
        re.search(r"(?m)^ +(def |@)", source),
    )
    if named and named[1] == "class" and method:
        (shell,) = parse_what_parses(f"class {named[2]}: pass", faults, line)
        line += source.count("\n", 0, method.start())
        shell.body += parse_what_parses(source[method.start() :], faults, line)
        return [shell]
    faults[named[2] if named else source.partition("=")[0].strip()] = fault
    return []


def bound(*nodes: Any) -> set[str]:
    """The names that statements define."""
    names = set()
    for node in nodes:
        if isinstance(node, ast.FunctionDef | ast.ClassDef | ast.alias):
            names.add(getattr(node, "asname", None) or node.name.partition(".")[0])
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        else:
            names |= bound(*ast.iter_child_nodes(node))
    return names


def used(*nodes: Any) -> set[str]:
    """The names and attributes that they mention."""
    everything = (*ast.walk(node) for node in nodes)
    return {getattr(inner, "id", "") or getattr(inner, "attr", "") for inner in everything} - {""}


class Merge:
    """A reference file, as some of the student's statements are taken into it."""

    def __init__(self, ours: list[Any], theirs: list[Any], faults: dict[str, str]) -> None:
        # Statements by owner: the module is "", and a class has its name.
        self.ours, self.theirs = (
            {"": own} | {node.name: node.body for node in own if isinstance(node, ast.ClassDef)}
            for own in (ours, theirs)
        )
        self.faults, self.taken = faults, list[Any]()
        self.place, self.line = len(ours), 0  # of the first answer: in our body, and in their file

    def replace(self, name: str, owner: str | None = None) -> None:
        owner = owner or next(owner for owner, body in self.ours.items() if name in bound(*body))
        if not (own := [node for node in self.theirs.get(owner, []) if name in bound(node)]):
            raise Unusable(self.faults.get(name, f"there is no {name}"))
        body, (*_, answer) = self.ours[owner], own
        body[[name in bound(node) for node in body].index(True)] = answer
        self.taken.append(answer)
        top = [(owner or name) in bound(node) for node in self.ours[""]].index(True)
        self.place, self.line = min((self.place, self.line), (top, answer.lineno))

        # A method may keep some state of its own, which the student's __init__ sets up.
        given, changed = (
            [n for n in side[owner] if "__init__" in bound(n)] for side in (self.ours, self.theirs)
        )
        stores = (n for n in ast.walk(ast.Module(changed, [])) if isinstance(n, ast.Attribute))
        state = {node.attr for node in stores if isinstance(node.ctx, ast.Store)}
        if given and (state - used(*given)) & self.needed(set())[1]:
            self.replace("__init__", owner)

    def needed(self, names: set[str]) -> tuple[dict[Any, str], set[str]]:
        """The helpers that the answers and `names` lead to, by owner, and all that they mention."""
        known = {owner: bound(*body) for owner, body in self.ours.items()}
        helpers: dict[Any, str] = {}
        while True:  # Each round adds the helpers of the last round's.
            wanted = used(*self.taken, *helpers) | names | {"*"}
            every = ((node, owner) for owner in known for node in self.theirs.get(owner, []))
            if (found := {n: o for n, o in every if (bound(n) - known[o]) & wanted}) == helpers:
                return helpers, wanted
            helpers = found

    def add_helpers(self, names: set[str]) -> None:
        known = {owner: bound(*body) for owner, body in self.ours.items()}
        helpers, wanted = self.needed(names)
        for name in (wanted & self.faults.keys()).difference(*known.values()):
            raise Unusable(self.faults[name])
        for node, owner in helpers.items():
            if isinstance(node, ast.ImportFrom):
                node.names = [alias for alias in node.names if bound(alias) & wanted - known[owner]]
            is_before = not owner and node.lineno < self.line
            self.ours[owner].insert(self.place if is_before else len(self.ours[owner]), node)
            self.place += is_before
        self.taken += helpers


class Graft:
    def __init__(self, submission: Path, copy: Path) -> None:
        self.copy, self.done = copy, set[tuple[str, frozenset[str]]]()
        junk = re.compile(r"(^|/)(\.|__MACOSX/|site-packages/)")
        inside = (p for p in submission.rglob("*.py") if p.is_file())
        self.files = [p for p in inside if not junk.search(p.relative_to(submission).as_posix())]
        self.files += [submission] * submission.is_file()

    def read(self, file: str, faults: dict[str, str]) -> list[Any]:
        """The student's file, wherever an archive or an upload has put it."""
        own = [path for path in self.files if path.match(file)]
        own = own or [path for path in self.files if path.name == Path(file).name]
        nearest = [path for path in own if len(path.parts) == min(len(p.parts) for p in own)]
        if len(nearest) != 1:
            raise Unusable(f"{len(nearest)} files have that name" if own else "the file is missing")
        try:
            return parse_what_parses(decode_source(nearest[0].read_bytes()), faults)
        except SyntaxError, UnicodeError, OSError:
            raise Unusable("it cannot be read as UTF-8") from None

    def take(self, file: str, answers: Sequence[str] = (), helpers: Iterable[str] = ()) -> None:
        """Replace the functions in `answers`, and add `helpers` and all else that they need."""
        if (key := (file, frozenset([*answers, *helpers]))) in self.done:
            return
        self.done.add(key)
        target, faults = self.copy / file, dict[str, str]()
        tree = ast.parse(target.read_text() if target.exists() else "")
        try:
            merge = Merge(tree.body, theirs := self.read(file, faults), faults)
            for name in answers:
                merge.replace(name)
            merge.add_helpers(bound(*theirs) if "*" in helpers else set(helpers))
        except Unusable as error:
            raise Unusable(f"{file}: {error}") from None
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(ast.unparse(tree))

        # A helper may lie in another of the student's files.
        for node in ast.walk(ast.Module(merge.taken, [])):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names, base = {alias.name for alias in node.names}, getattr(node, "module", None)
                for module in [base, *(f"{base}.{name}" for name in names)] if base else names:
                    other = module.replace(".", "/") + ".py"
                    if any(path.match(other) for path in self.files):
                        self.take(other, helpers=names | used(*merge.taken))
