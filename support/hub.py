"""Find a model's files, in a folder or on the Hugging Face hub. Cached files need no network."""

import json
import re
from pathlib import Path
from typing import Any

from huggingface_hub import constants, errors, hf_hub_download, try_to_load_from_cache

from support import UserError

ALIASES = {
    "gpt2": "openai-community/gpt2",
    "tinyllama": "TinyLlama/TinyLlama-1.1B-Chat-v1.0",
    "mistral": "mistralai/Mistral-7B-v0.1",
    "smollm2": "HuggingFaceTB/SmolLM2-135M",
    "smollm2-360m": "HuggingFaceTB/SmolLM2-360M",
}
CHOICES = f"Use {', '.join(ALIASES)}, a hub id such as owner/name, or a folder."


def _is_folder(model: str) -> bool:
    return model not in ALIASES and Path(model).is_dir()  # For a folder named gpt2, say ./gpt2.


def find_any(model: str, *names: str) -> Path | None:
    """The first of the named files that the model has."""
    if _is_folder(model):
        return next((path for name in names if (path := Path(model, name)).is_file()), None)
    if (repo := ALIASES.get(model, model)).count("/") != 1:
        raise UserError(f"{model!r} is neither a known model nor a folder. {CHOICES}")
    try:
        return _from_hub(repo, names)
    except errors.GatedRepoError:
        cause = (
            f"is gated. Accept its terms at https://huggingface.co/{repo}, and run `hf auth login`."
        )
    except errors.RepositoryNotFoundError, errors.HFValidationError:
        cause = f"is no folder, and there is no hub model called that. {CHOICES}"
    except Exception as error:  # The hub's HTTP client has its own family of exceptions.
        cause = f"could not be downloaded ({type(error).__name__}). Check the name, the connection "
        cause += "and the disk space, or pass a folder that holds the model."
        if constants.HF_HUB_OFFLINE:
            cause = f"has no {names[0]} in the cache, and the hub is switched off. Unset "
            cause += "HF_HUB_OFFLINE and TRANSFORMERS_OFFLINE for one run, or pass a folder."
    raise UserError(f"{repo} {cause}")


def find(model: str, *names: str) -> Path:
    if (path := find_any(model, *names)) is None:
        raise UserError(f"{model} has no {' or '.join(names)}. Use a complete checkpoint.")
    return path


def identity(model: str) -> str:
    """A name for the model that means the same from any working folder."""
    return str(Path(model).resolve()) if _is_folder(model) else model


def _from_hub(repo: str, names: tuple[str, ...]) -> Path | None:
    cached = [try_to_load_from_cache(repo, name) for name in names]  # None means not known yet.
    if paths := [Path(path) for path in cached if isinstance(path, str)]:
        return paths[0]
    for name in (name for name, known in zip(names, cached, strict=True) if known is None):
        try:
            return Path(hf_hub_download(repo, name))
        except errors.RemoteEntryNotFoundError:
            continue
        except errors.LocalEntryNotFoundError:
            # Being offline raises this, and so does a mirror that lacks the file.
            if name == names[-1]:
                raise
    return None


def damaged(path: Path, fault: str) -> UserError:
    """In the hub's cache a file is a link. If that is deleted, it links to the same bytes again."""
    advice = "Replace it with a fresh copy."
    if found := re.search(r"models--(.+?)--(.+?)/snapshots/\w+/(.+)", path.as_posix()):
        advice = "Run `hf download {}/{} {} --force-download`.".format(*found.groups())
    return UserError(f"{path} {fault}. {advice}")


def read_json(path: Path) -> dict[str, Any]:
    try:
        return {**json.loads(path.read_bytes())}
    except (ValueError, TypeError) as error:
        raise damaged(path, f"is not a JSON object ({error})") from None
