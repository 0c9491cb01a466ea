"""Installed, the project is one package: evaf.py becomes evaf/__init__.py, lora.py evaf/lora.py.

The checkout's files import each other by plain names, such as `models`, which a user's own files
may have too. So a wheel gets copies whose imports begin with `evaf.`. An editable install gets this
file as its package, and changes the imports as it loads them.
"""

import importlib.machinery
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
FOLDERS = (".", "lm", "audits", "journal", "support")


def sources() -> list[Path]:
    return [*(ROOT / folder).glob("*.py") for folder in FOLDERS]


def prefixed(path: Path) -> str:
    names = {own.relative_to(ROOT).with_suffix("").parts[0] for own in sources()} - {"evaf"}
    ours, text = "|".join(names), path.read_text()
    text = re.sub(rf"(?m)^( *(?:lazy )?from )(?=({ours})\b[\w.]* import )", r"\1evaf.", text)
    return re.sub(rf"(?m)^( *(?:lazy )?)(?=import ({ours})( |$))", r"\1from evaf ", text)


class Live(importlib.machinery.SourceFileLoader):
    """It neither reads nor writes __pycache__, which holds the code with plain imports."""

    def get_code(self, fullname: str) -> Any:
        return compile(prefixed(Path(self.path)), self.path, "exec")

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> Any:
        spec = name.startswith("evaf.") and importlib.machinery.PathFinder.find_spec(name, path)
        if spec and spec.origin:
            spec.loader = Live(name, spec.origin)
        return spec or None


if __name__ == "evaf":
    sys.meta_path.insert(0, Live)
    package = sys.modules["evaf"] = type(sys)("evaf")
    package.__path__, package.__file__ = [str(ROOT)], str(ROOT / "evaf.py")
    exec(Live("evaf", package.__file__).get_code("evaf"), vars(package))
else:
    from hatchling.builders.hooks.plugin.interface import BuildHookInterface

    class Prefix(BuildHookInterface):
        def initialize(self, version: str, build_data: dict[str, Any]) -> None:
            texts = {p.relative_to(ROOT).as_posix(): prefixed(p) for p in sources()}
            texts["__init__.py"] = texts.pop("evaf.py")
            if version == "editable":
                own = Path(__file__).read_text()
                here = "Path(__file__).resolve().parent.parent"
                texts = {"__init__.py": own.replace(here, f"Path({str(ROOT)!r})", 1)}
            self.scratch = tempfile.TemporaryDirectory()
            for number, (name, text) in enumerate(texts.items()):
                (copy := Path(self.scratch.name, str(number))).write_text(text)
                build_data["force_include"][str(copy)] = f"evaf/{name}"
