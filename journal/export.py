"""Write a memory's adapter as a folder that PEFT loads. It holds none of the log's text."""

import json
from pathlib import Path

from safetensors.torch import save

from lora import Adapter
from support import UserError
from support.files import replace_file
from support.hub import ALIASES

WEIGHTS, CONFIG = "adapter_model.safetensors", "adapter_config.json"
MARK = "exported from an evaf memory"


def export(adapter: Adapter, model: str, folder: Path) -> None:
    if there := [folder / name for name in (WEIGHTS, CONFIG) if (folder / name).exists()]:
        with there[0].open("rb") as file:
            if MARK.encode() not in file.read(1024):  # Safetensors begins with its metadata.
                raise UserError(f"{folder} holds another adapter. Name a new folder.")
    layers, tensors = sorted(adapter.a), {}
    is_gpt2 = layers[0].startswith("h.")
    body = "transformer." if is_gpt2 else "model."
    names = [layer if layer == "lm_head" else body + layer for layer in layers]
    for layer, name in zip(layers, names, strict=True):  # PEFT's A and B store (out, in).
        for side, own in (("A", adapter.a), ("B", adapter.b)):
            tensors[f"base_model.model.{name}.lora_{side}.weight"] = own[layer].T.contiguous().cpu()
    config = {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "base_model_name_or_path": ALIASES.get(model, model),
        "r": adapter.a[layers[0]].shape[1],
        "lora_alpha": adapter.alpha,
        "target_modules": names,
        "fan_in_fan_out": is_gpt2,
        "inference_mode": True,
    }
    folder.mkdir(parents=True, exist_ok=True)
    replace_file(folder / WEIGHTS, save(tensors, {"format": "pt", "source": MARK}), private=True)
    replace_file(folder / CONFIG, json.dumps(config, indent=2).encode())
