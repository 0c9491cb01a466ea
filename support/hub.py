"""Find a model's files, in a folder or on the Hugging Face hub. Cached files need no network."""

import json
from pathlib import Path
from typing import Any

from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

from support.errors import UserError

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


def find(model: str, *names: str) -> Path:
    """The first of the named files that the model has."""
    source = ALIASES.get(model, model)
    if _is_folder(model):
        found = next((path for name in names if (path := Path(source, name)).is_file()), None)
    elif source.count("/") == 1:
        found = _from_hub(source, names)
    else:
        raise UserError(f"{model!r} is neither a known model nor a folder. {CHOICES}")
    if found is None:
        raise UserError(f"{source} has no {' or '.join(names)}. Use a complete checkpoint.")
    return found


def identity(model: str) -> str:
    """A name for the model that means the same from any working folder."""
    return str(Path(model).resolve()) if _is_folder(model) else model


def _from_hub(repo: str, names: tuple[str, ...]) -> Path | None:
    try:
        for name in names:
            if isinstance(cached := try_to_load_from_cache(repo, name), str):
                return Path(cached)
        for name in names:
            try:
                return Path(hf_hub_download(repo, name))
            except errors.RemoteEntryNotFoundError:
                continue
            except errors.LocalEntryNotFoundError:
                # Being offline raises this, and so does a mirror that lacks the file.
                if name == names[-1]:
                    raise
    except errors.GatedRepoError:
        raise UserError(
            f"{repo} is gated. Accept its terms at https://huggingface.co/{repo}, "
            "then run `hf auth login`."
        ) from None
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        raise UserError(f"found no folder and no hub model called {repo}. {CHOICES}") from None
    except Exception as error:  # The hub's HTTP client has its own family of exceptions.
        raise UserError(
            f"could not download {repo} from huggingface.co ({type(error).__name__}). Check the "
            "name, the connection and the disk space, or pass a folder that holds the model."
        ) from None
    return None


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is not valid JSON ({error}). Download it again.") from None
    if not isinstance(content, dict):
        raise UserError(f"{path} should hold a JSON object. Download it again.")
    return content
