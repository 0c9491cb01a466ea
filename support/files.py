"""Replace a file so that a kill or a full disk leaves the old one whole."""

import os
import tempfile
from pathlib import Path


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
