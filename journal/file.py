"""A memory on disk: one safetensors file, which docs/remember.md describes."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from evaf import Settings
from journal.history import Log
from lora import Adapter
from support import UserError
from support.files import replace_file
from support.settings import given

FORMAT, VERSION = "evaf-memory", 2
IN_METADATA = ("model", "weights", "embedder", "embedder_weights", "dtype", "method")
OUT_OF_DATE = [
    "This memory was made by a consensus that could take an aversion for a liking. So it is",
    "relearned from its events whenever it is used, until the next `learn` saves that.",
]


@dataclass
class Stored:
    model: str  # an alias, a hub id or an absolute path
    weights: str  # the model's fingerprint
    embedder: str
    embedder_weights: str  # empty if unknown
    dtype: str
    method: str
    settings: dict[str, Any]
    goals: list[str] = field(default_factory=list)
    logs: list[Log] = field(default_factory=list)
    sources: list[int] = field(default_factory=list)  # which log each is a piece of
    summary: list[str] | None = None  # what `show` prints; None while the adapter is out of date
    adapter: Adapter | None = None
    checksum: str = ""  # of the file that this was read from

    @property
    def events(self) -> list[str]:
        return [event for log in self.logs for event in log if isinstance(event, str)]


def _checksum(metadata: dict[str, str], tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256(json.dumps(metadata, sort_keys=True).encode())
    for name in sorted(tensors):
        digest.update(f"{name} {tuple(tensors[name].shape)}".encode())
        digest.update(tensors[name].flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def write(path: Path, stored: Stored) -> str:
    """Returns the new file's checksum."""
    words = {key: getattr(stored, key) for key in ("goals", "logs", "sources", "summary")}
    content = bytearray(json.dumps(words, ensure_ascii=False).encode())
    tensors = {"words": torch.frombuffer(content, dtype=torch.uint8)}
    for side in "ab" if stored.adapter else "":
        tensors |= {f"{side}.{k}": t.cpu() for k, t in getattr(stored.adapter, side).items()}
    metadata = {"format": FORMAT, "version": str(VERSION), "settings": json.dumps(stored.settings)}
    metadata |= {key: getattr(stored, key) for key in IN_METADATA}
    metadata["checksum"] = _checksum(metadata, tensors)
    try:
        replace_file(path, save(tensors, metadata), private=True)
    except OSError as error:
        raise UserError(f"could not save {path} ({error.strerror}). It is as it was.") from None
    return metadata["checksum"]


def read(path: Path) -> Stored:
    if not path.is_file():
        raise UserError(f"there is no memory file {path}. `learn` makes one.")
    try:
        with safe_open(path, "pt") as file:
            metadata, names = file.metadata() or {}, file.keys()
            if metadata.get("format") != FORMAT:
                raise UserError(f"{path} is not a memory. Give --memory another name.")
            if (version := metadata.get("version", "")).isdecimal() and int(version) > VERSION:
                raise UserError(f"{path} is in the newer format {version}. Upgrade evaf.")
            tensors = {name: file.get_tensor(name).clone() for name in names}
    except SafetensorError:
        raise UserError(f"{path} is damaged, or is not a memory. It was left as it is.") from None
    if (checksum := metadata.pop("checksum", "")) != _checksum(metadata, tensors):
        raise UserError(f"{path} is damaged: its checksum is wrong. It was left as it is.")

    settings = json.loads(metadata["settings"])
    words = json.loads(tensors["words"].numpy().tobytes())
    if version == "1":  # It had one list of events, and the method's state in place of a summary.
        words["logs"], words["sources"], state = [words.pop("events")], [0], words.pop("state")
        if metadata["method"] == "evaf":
            words["summary"] = [f"Written: {event}" for event in state["written"]]
        else:  # Consensus then counted words, so its adapter may have the wrong sign.
            tensors = {}
        settings = given(Settings, settings)
    a, b = ({n[2:]: t for n, t in tensors.items() if n.startswith(side)} for side in ("a.", "b."))
    adapter = Adapter(a, b, settings["alpha"]) if a else None
    identity = {key: metadata.get(key, "") for key in IN_METADATA}
    return Stored(**identity, settings=settings, adapter=adapter, checksum=checksum, **words)
