"""Declare a constant once, with its meaning and its limits, and get its flag and check for free."""

import argparse
import dataclasses
import math
from collections.abc import Sequence
from typing import Any

from support import UserError


def setting(
    default: Any, meaning: str, least: float = -math.inf, most: float = math.inf, **more: Any
) -> Any:
    """`more` goes to argparse, as in choices=("echo", "plain")."""
    about = {"meaning": meaning, "limits": (least, most), "more": more}
    return dataclasses.field(default=default, metadata=about)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def declared(kind: Any) -> Sequence[dataclasses.Field[Any]]:
    return [field for field in dataclasses.fields(kind) if field.metadata]


class Checked:
    """The base of a settings dataclass: a value outside its limits is refused."""

    def __post_init__(self) -> None:
        for field in declared(self):
            value, (least, most) = getattr(self, name := field.name), field.metadata["limits"]
            if value not in (choices := field.metadata["more"].get("choices", [value])):
                raise UserError(f"{flag(name)} takes {', '.join(choices)}.")
            if field.type is str or value is None:
                continue
            if not (math.isfinite(value) and least <= value <= most):
                raise UserError(f"{flag(name)} takes a number from {least} to {most}, not {value}.")


def add_flags(parser: argparse.ArgumentParser, kind: Any, title: str) -> None:
    """One flag for each setting. A flag that is not given stays None."""
    group = parser.add_argument_group(title)
    for field in declared(kind):
        default = "" if field.default is None else f" (default: {field.default})"
        parse = field.type if field.type in (int, str) else float
        more = field.metadata["more"] or {"metavar": "NAMES" if parse is str else "N"}
        group.add_argument(
            flag(field.name), type=parse, help=field.metadata["meaning"] + default, **more
        )


def values(settings: Any) -> dict[str, Any]:
    return {field.name: getattr(settings, field.name) for field in declared(settings)}


def given(kind: Any, mixture: dict[str, Any]) -> dict[str, Any]:
    """The settings of one kind that are set in a mixture, such as a command line."""
    return {f.name: mixture[f.name] for f in declared(kind) if mixture.get(f.name) is not None}
