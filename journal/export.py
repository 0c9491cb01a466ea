"""Write a memory's adapter as a folder that PEFT loads. It holds none of the log's text."""

import json
from pathlib import Path

from safetensors.torch import save

from lora import Adapter
from support.errors import UserError
from support.files import replace_file
from support.hub import ALIASES

WEIGHTS, CONFIG = "adapter_model.safetensors", "adapter_config.json"
MARK = "exported from an evaf memory"


def export(adapter: Adapter, model: str, folder: Path) -> None:
    if (folder / WEIGHTS).exists() or (folder / CONFIG).exists():
        with (folder / WEIGHTS).open("rb") as file:
            if MARK.encode() not in file.read(1024):  # Safetensors begins with its metadata.
                raise UserError(f"{folder} holds another adapter. Name a new folder.")
    layers = sorted(adapter.a)
    is_gpt2 = layers[0].startswith("h.")
    tensors = {}
    for layer in layers:  # PEFT's A and B are linear layers, which store (out, in).
        name = f"base_model.model.{'transformer' if is_gpt2 else 'model'}.{layer}"
        tensors[f"{name}.lora_A.weight"] = adapter.a[layer].T.contiguous().cpu()
        tensors[f"{name}.lora_B.weight"] = adapter.b[layer].T.contiguous().cpu()
    config = {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "base_model_name_or_path": ALIASES.get(model, model),
        "r": adapter.a[layers[0]].shape[1],
        "lora_alpha": adapter.alpha,
        "target_modules": sorted({layer.rpartition(".")[2] for layer in layers}),
        "fan_in_fan_out": is_gpt2,
        "inference_mode": True,
    }
    folder.mkdir(parents=True, exist_ok=True)
    replace_file(folder / WEIGHTS, save(tensors, {"format": "pt", "source": MARK}), private=True)
    replace_file(folder / CONFIG, json.dumps(config, indent=2).encode())
