"""Fill a folder with random weights under a real checkpoint's tensor names, dtype and shards.

    python benchmarks/random_checkpoint.py SOURCE FOLDER

SOURCE holds the model's config.json and tokenizer files, and its index if it has shards. Random
weights prove shape, time and memory. They say nothing about accuracy.
"""

import argparse
import json
import shutil
from pathlib import Path

import torch
from torch import Tensor
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM

INDEX = "model.safetensors.index.json"
NAMES = {torch.float32: "F32", torch.float16: "F16", torch.bfloat16: "BF16"}


def write_shard(path: Path, shapes: dict[str, Tensor]) -> None:
    """One tensor at a time: the safetensors library would want a whole 10 GB shard in memory."""
    header, end = {}, 0
    for name, like in shapes.items():
        span = [end, end := end + like.nbytes]
        header[name] = {"dtype": NAMES[like.dtype], "shape": like.shape, "data_offsets": span}
    text = json.dumps({"__metadata__": {"format": "pt"}, **header}).encode()
    text += b" " * (-len(text) % 64)
    noise = 0.02 * torch.randn(1_000_003)  # Repeated, since drawing billions takes minutes.
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for name, like in shapes.items():
            own = noise.roll(int(torch.randint(len(noise), ()))) + ("norm.weight" in name.lower())
            values = own.to(like.dtype).repeat(like.numel() // len(own) + 1)[: like.numel()]
            file.write(values.view(torch.uint8).numpy().data)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    args.folder.mkdir(parents=True)
    for path in args.source.glob("*.json"):
        shutil.copyfile(path, args.folder / path.name)
    config = AutoConfig.from_pretrained(args.folder)
    kind = AutoModel if config.model_type == "bert" else AutoModelForCausalLM
    with torch.device("meta"):
        tensors = dict(kind.from_config(config, dtype=config.dtype).named_parameters())
    places = dict.fromkeys(tensors, "model.safetensors")
    if (args.folder / INDEX).exists():
        places = json.loads((args.folder / INDEX).read_bytes())["weight_map"]
    torch.manual_seed(0)
    for shard in sorted(set(places.values())):
        write_shard(args.folder / shard, {n: tensors[n] for n in places if places[n] == shard})


if __name__ == "__main__":
    main()
