"""A memory on disk: one safetensors file, which docs/remember.md describes.

The metadata holds the format version, the model's identity and the settings. The tensors are the
adapter, and one of bytes: JSON with the user's events and the method's state.
"""

import contextlib
import glob
import hashlib
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from huggingface_hub.utils import WeakFileLock
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from lora import Adapter
from support.errors import UserError
from support.files import replace_file

FORMAT, VERSION = "evaf-memory", 1


@dataclass
class Stored:
    model: str  # an alias, a hub id or an absolute path
    weights: str  # the model's fingerprint
    embedder: str
    dtype: str
    method: str
    settings: dict[str, Any]
    goals: list[str]
    events: list[str]  # all of them: `forget` rebuilds the memory from those that remain
    state: dict[str, Any]  # the method's own
    adapter: Adapter | None


IN_METADATA = ("model", "weights", "embedder", "dtype", "method")


def _checksum(metadata: dict[str, str], tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256(json.dumps(metadata, sort_keys=True).encode())
    for name in sorted(tensors):
        digest.update(f"{name} {tuple(tensors[name].shape)}".encode())
        digest.update(tensors[name].flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def write(path: Path, stored: Stored) -> None:
    words = {"goals": stored.goals, "events": stored.events, "state": stored.state}
    content = bytearray(json.dumps(words, ensure_ascii=False).encode())
    tensors = {"words": torch.frombuffer(content, dtype=torch.uint8)}
    if stored.adapter is not None:
        for side, layers in (("a", stored.adapter.a), ("b", stored.adapter.b)):
            tensors |= {f"{side}.{layer}": tensor.cpu() for layer, tensor in layers.items()}
    metadata = {"format": FORMAT, "version": str(VERSION), "settings": json.dumps(stored.settings)}
    metadata |= {key: getattr(stored, key) for key in IN_METADATA}
    metadata["checksum"] = _checksum(metadata, tensors)
    try:
        replace_file(path, save(tensors, metadata), private=True)
    except OSError as error:
        raise UserError(f"could not save {path} ({error.strerror}). It is as it was.") from None


def read(path: Path) -> Stored:
    if not path.is_file():
        raise UserError(f"there is no memory file {path}. `learn` makes one.")
    try:
        with safe_open(path, "pt") as file:
            metadata, names = file.metadata() or {}, file.keys()
            if metadata.get("format") != FORMAT:
                raise UserError(f"{path} is not a memory. Give --memory another name.")
            version = metadata.get("version", "")
            if version.isdecimal() and int(version) > VERSION:
                raise UserError(
                    f"{path} is in the newer format {version}. Upgrade evaf to open it."
                )
            tensors = {name: file.get_tensor(name).clone() for name in names}
    except SafetensorError:
        raise UserError(f"{path} is damaged, or is not a memory. It was left as it is.") from None
    if metadata.pop("checksum", None) != _checksum(metadata, tensors):
        raise UserError(f"{path} is damaged: its checksum is wrong. It was left as it is.")

    settings, words = (
        json.loads(metadata["settings"]),
        json.loads(tensors["words"].numpy().tobytes()),
    )
    a, b = ({n[2:]: t for n, t in tensors.items() if n.startswith(side)} for side in ("a.", "b."))
    adapter = Adapter(a, b, settings["alpha"]) if a else None
    identity = {key: metadata[key] for key in IN_METADATA}
    return Stored(**identity, settings=settings, adapter=adapter, **words)


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Make a second command on this memory wait. Otherwise the slower would undo the faster."""
    path = path.resolve()
    if not os.access(path.parent, os.W_OK) or not path.parent.is_dir():
        raise UserError(f"cannot write in {path.parent}. Give --memory a name in another folder.")
    with WeakFileLock(path.with_name(f".{path.name}.lock")):
        # A command that was killed while saving leaves a copy, with words since forgotten.
        for leftover in path.parent.glob(f".{glob.escape(path.name)}.????????.tmp"):
            leftover.unlink()
        yield
