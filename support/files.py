"""Replace a file so that a kill or a full disk leaves the old one whole."""

import contextlib
import glob
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from huggingface_hub.utils import WeakFileLock

from support import UserError


def replace_file(path: Path, content: bytes, private: bool = False) -> None:
    path = path.resolve()  # Write through a symbolic link, and leave the link in place.
    # mkstemp makes a file that only its owner can read.
    handle, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.", suffix=".tmp")
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if not private:
            os.chmod(temporary, 0o644)
        os.replace(temporary, path)
    finally:
        Path(temporary).unlink(missing_ok=True)


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Make a second writer of this file wait. Otherwise the slower would undo the faster."""
    path = path.resolve()
    if not os.access(path.parent, os.W_OK) or not path.parent.is_dir():
        raise UserError(f"cannot write in {path.parent}. Name a file in another folder.")
    with WeakFileLock(path.with_name(f".{path.name}.lock")):
        # A writer that was killed leaves a copy, perhaps with words since forgotten.
        for leftover in path.parent.glob(f".{glob.escape(path.name)}.????????.tmp"):
            leftover.unlink()
        yield
