"""Load safetensors into a model, one tensor at a time, so that memory holds no second copy."""

import hashlib
import re
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from models import GPT2, Config, Linear, Transformer
from support import hub
from support.errors import UserError

INDEX = "model.safetensors.index.json"
# Constants that older checkpoints saved beside their weights. The dot spares "c_attn.bias".
BUFFERS = re.compile(r"\.attn\.(masked_)?bias$|\.rotary_emb\.inv_freq$")


def weight_files(model: str) -> list[Path]:
    """The one weights file, or the shards that the index names. Other files may be duplicates."""
    path = hub.find(model, INDEX, "model.safetensors")
    if path.name != INDEX:
        return [path]
    shards = hub.read_json(path).get("weight_map", {}).values()
    return [hub.find(model, shard) for shard in sorted(set(shards))]


def fingerprint(model: str) -> str:
    """A digest of everything that decides the model's output, wherever its files lie."""
    digest = hashlib.sha256()
    paths = [hub.find(model, "config.json"), hub.find(model, "tokenizer.json")]
    for path in paths + weight_files(model):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


class Weights:
    """A checkpoint's tensors by name, without the prefix of the class that saved them."""

    def __init__(self, model: str) -> None:
        self.model = model
        self.places: dict[str, tuple[Path, str]] = {}
        for path in weight_files(model):
            try:
                with safe_open(path, "pt") as file:
                    keys = file.keys()
            except SafetensorError as error:
                raise UserError(
                    f"{path} is cut off or damaged ({error}). Delete it and download it again."
                ) from None
            for key in keys:
                name = re.sub(r"^(transformer|model)\.", "", key)
                if name in self.places:
                    raise self.mismatch(f"holds the tensor {name} twice")
                if not BUFFERS.search(name):
                    self.places[name] = (path, key)

    def mismatch(self, what: str) -> UserError:
        return UserError(f"{self.model} {what}. Check that its weights and config.json match.")

    def expect(self, names: set[str]) -> None:
        if missing := sorted(names - self.places.keys()):
            raise self.mismatch(f"is missing {len(missing)} tensor(s), such as {missing[0]}")
        if extra := sorted(self.places.keys() - names):
            raise self.mismatch(f"has {len(extra)} extra tensor(s), such as {extra[0]}")

    def read(self, name: str, shape: tuple[int, ...]) -> Tensor:
        # The tensor is a view of the mapped file. Opening the file anew each time lets its pages
        # go as soon as a tensor has been converted or moved to a GPU.
        path, key = self.places[name]
        with safe_open(path, "pt") as file:
            tensor: Tensor = file.get_tensor(key)
        if tensor.shape != shape:
            raise self.mismatch(f"has {name} of shape {tuple(tensor.shape)}, not {tuple(shape)}")
        if not tensor.is_floating_point() or tensor.element_size() < 2:
            raise UserError(f"{self.model} has {name} in {tensor.dtype}. Use unquantised weights.")
        return tensor


def skeleton(config: Config) -> Transformer:
    """The model with shapes but no memory."""
    with torch.device("meta"):
        return Transformer(config)


def load_transformer(
    model: str, config: Config, device: torch.device, dtype: torch.dtype
) -> Transformer:
    net, weights = skeleton(config), Weights(model)
    table = "wte.weight" if config.family == "gpt2" else "embed_tokens.weight"
    if config.tied and "lm_head.weight" in weights.places:
        shape = (config.vocab, config.width)
        if not torch.equal(weights.read("lm_head.weight", shape), weights.read(table, shape)):
            raise weights.mismatch("ties its head, yet has an extra tensor lm_head.weight")
        del weights.places["lm_head.weight"]
    weights.expect({name.removeprefix("body.") for name, _ in net.named_parameters()})

    state = {}
    for path, parameter in net.named_parameters():
        name = path.removeprefix("body.")
        is_linear = isinstance(net.get_submodule(path.rpartition(".")[0]), Linear)
        if is_linear and name.startswith("h.") and parameter.dim() == 2:
            tensor = weights.read(name, parameter.shape[::-1]).T  # GPT-2 stores (in, out).
        else:
            tensor = weights.read(name, parameter.shape)
        precision = dtype if is_linear or name == table else torch.float32
        # In GPT-2's file the numbers lie at odd addresses, where products with them are slower.
        state[path] = tensor.to(device, precision, copy=tensor.data_ptr() % tensor.itemsize > 0)
    net.load_state_dict(state, assign=True)
    if isinstance(net.body, GPT2) and dtype != torch.float32:
        _centre_table(net.body, weights.read(table, net.body.wte.weight.shape))
    return net.requires_grad_(False)


@torch.no_grad()
def _centre_table(body: GPT2, exact: Tensor) -> None:
    """Move the mean token vector into the position table, which changes no probability.

    GPT-2's logits lie near −100, where bfloat16 counts in steps of 0.5. With a centred table all
    the logits of a position shift by one amount, which softmax ignores, and land near zero.
    """
    mean = exact.float().mean(0)
    for rows, exact_rows in zip(body.wte.weight.split(4096), exact.split(4096), strict=True):
        rows.copy_(exact_rows - mean)
    body.wpe.weight = nn.Parameter(body.wpe.weight + mean.to(body.wpe.weight.device))
