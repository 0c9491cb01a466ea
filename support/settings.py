"""Declare a constant once, with its meaning and its limits, and get its flag and check for free."""

import argparse
import dataclasses
import math
from collections.abc import Sequence
from typing import Any

from support.errors import UserError


def setting(
    default: Any,
    meaning: str,
    least: float = -math.inf,
    most: float = math.inf,
    choices: Sequence[str] | None = None,
) -> Any:
    about = {"meaning": meaning, "least": least, "most": most, "choices": choices}
    return dataclasses.field(default=default, metadata=about)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


class Checked:
    """The base of a settings dataclass: a value outside its limits is refused."""

    def __post_init__(self: Any) -> None:
        for field in dataclasses.fields(self):
            value, about = getattr(self, field.name), field.metadata
            if not about or value is None:
                continue
            if about["choices"]:
                if value not in about["choices"]:
                    raise UserError(f"{flag(field.name)} takes {', '.join(about['choices'])}.")
            elif not (math.isfinite(value) and about["least"] <= value <= about["most"]):
                limits = f"from {about['least']:g} to {about['most']:g}"
                raise UserError(f"{flag(field.name)} takes a number {limits}, not {value}.")


def add_flags(parser: argparse.ArgumentParser, kind: Any, title: str) -> None:
    """One flag for each setting. A flag that is not given stays None."""
    group = parser.add_argument_group(title)
    for field in dataclasses.fields(kind):
        if about := field.metadata:
            default = "" if field.default is None else f" (default: {field.default})"
            group.add_argument(
                flag(field.name),
                type=field.type if field.type in (int, str) else float,
                choices=about["choices"],
                metavar=None if about["choices"] else "N",
                help=about["meaning"] + default,
            )


def values(settings: Any) -> dict[str, Any]:
    return {f.name: getattr(settings, f.name) for f in dataclasses.fields(settings) if f.metadata}


def chosen(kind: Any, settings: dict[str, Any]) -> Any:
    """Settings of one kind, from a mixture. One that is missing gets its default."""
    return kind(**{name: settings[name] for name in values(kind()) if name in settings})


def given(arguments: argparse.Namespace, kind: Any) -> dict[str, Any]:
    """The settings of this kind that the command line sets."""
    names = [field.name for field in dataclasses.fields(kind) if field.metadata]
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}
