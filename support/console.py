"""What both commands share: short errors, and output that any console can show."""

import argparse
import io
import os
import re
import sys
from collections.abc import Callable
from typing import Any, NoReturn

import torch

from support import UserError
from support.heap import keep_freed_memory

RANK, PROCESSES = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))  # torchrun's
# Control characters, line separators, and the marks that reverse the direction of text.
UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Text from outside, on one line, with nothing in it that a terminal would obey."""
    return UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options, formatter_class=argparse.RawDescriptionHelpFormatter)

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See `{self.prog} --help`.")


def run_command(command: Callable[[], None]) -> int:
    """Run it, and return its exit status."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace", line_buffering=True)
    if RANK > 0:  # Under torchrun, the first process speaks for all.
        sys.stdout = io.StringIO()
    keep_freed_memory()
    try:
        command()
        return 0
    except UserError as error:
        message = str(error)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}." if error.filename else f"{error}."
    except torch.OutOfMemoryError:
        message = "the GPU ran out of memory. Free it, or use --dtype bfloat16 or --device cpu."
    except KeyboardInterrupt:
        print("\nStopped. What was saved is intact.", file=sys.stderr)
        return 130
    print(f"error: {printable(message)}", file=sys.stderr)
    return 1
