"""Load safetensors into a model, one tensor at a time, so that memory holds no second copy."""

import functools
import hashlib
import re
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from models import GPT2, Config, Linear, Llama, Transformer
from support import UserError, hub
from support.heap import return_freed_memory

INDEX = "model.safetensors.index.json"
QKV = ("c_attn", "q_proj", "k_proj", "v_proj")  # A placement may name both families' at once.
# Constants that older checkpoints saved beside their weights, and BERT's unused classifier.
UNUSED = re.compile(r"\.attn\.(masked_)?bias$|\.rotary_emb\.inv_freq$|\.position_ids$|^pooler\.")


def weight_files(model: str) -> list[Path]:
    """The one weights file, or else the shards that the index names, as in transformers."""
    if (path := hub.find(model, "model.safetensors", INDEX)).name != INDEX:
        return [path]
    shards = hub.read_json(path).get("weight_map", {}).values()
    return [hub.find(model, shard) for shard in sorted(set(shards))]


def fingerprint(model: str) -> str:
    """A digest of everything that decides the model's output, wherever its files lie."""
    digest, names = hashlib.sha256(), ("config.json", "tokenizer.json")
    for path in [hub.find(model, name) for name in names] + weight_files(model):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


class Weights:
    """A checkpoint's tensors by name, without the prefix of the class that saved them."""

    def __init__(self, model: str) -> None:
        self.model, self.views, self.places = model, dict[str, Tensor](), {}
        for path in weight_files(model):
            try:  # A file is mapped once. A view of it takes no memory until it is used.
                mapped, reader = safe_open(path, "pt"), safe_open(path, "pt", backend="pread")
            except SafetensorError as error:
                raise hub.damaged(path, f"is cut off or damaged ({error})") from None
            for key in mapped.offset_keys():
                if (name := re.sub(r"^(transformer|model)\.", "", key)) in self.views:
                    raise self.mismatch(f"holds the tensor {name} twice")
                if not UNUSED.search(name):
                    self.views[name], self.places[name] = mapped.get_tensor(key), (reader, key)

    def mismatch(self, what: str) -> UserError:
        return UserError(f"{self.model} {what}. Check that its weights and config.json match.")

    def expect(self, shapes: dict[str, tuple[int, ...]]) -> None:
        if missing := sorted(shapes.keys() - self.views.keys()):
            raise self.mismatch(f"is missing {len(missing)} tensor(s), such as {missing[0]}")
        if extra := sorted(self.views.keys() - shapes.keys()):
            raise self.mismatch(f"has {len(extra)} extra tensor(s), such as {extra[0]}")
        for name, view in self.views.items():
            if view.shape != shapes[name]:
                raise self.mismatch(f"has {name} of shape {tuple(view.shape)}, not {shapes[name]}")
            if not view.is_floating_point() or view.itemsize < 2:
                raise UserError(f"{self.model} has {view.dtype} weights. Use unquantised ones.")

    def read(
        self, name: str, device: torch.device, dtype: torch.dtype, afresh: bool = False
    ) -> Tensor:
        """To copy a view would keep its pages in memory too, so what must change is read afresh.
        That includes GPT-2's numbers, which lie at odd addresses where products are slower."""
        view, (reader, key) = self.views[name], self.places[name]
        fits = (view.device, view.dtype, view.data_ptr() % view.itemsize) == (device, dtype, 0)
        return_freed_memory()  # of the last tensor, before it was converted
        return view if fits and not afresh else reader.get_tensor(key).to(device, dtype)


def skeleton(config: Config) -> Transformer:
    """The model with shapes but no memory."""
    with torch.device("meta"):
        net = (GPT2 if config.family == "gpt2" else Llama)(config)
    for name, layer in linear_layers(net).items():
        layer.name = name
    return net.requires_grad_(False)


def linear_layers(net: Transformer) -> dict[str, Linear]:
    return {name: layer for name, layer in net.named_modules() if isinstance(layer, Linear)}


@functools.cache
def adapted_layers(config: Config, placement: str) -> dict[str, tuple[int, int]]:
    """The (in, out) sizes of the layers whose names end in one of `placement`'s, as in PEFT."""
    layers, ends = linear_layers(skeleton(config)), placement.replace(",", " ").split()
    named = {end: {name for name in layers if f".{name}".endswith(f".{end}")} for end in ends}
    chosen = set().union(*named.values())
    unknown = [end for end in ends if not named[end] and end not in QKV]
    if unknown or not chosen:
        known = ", ".join(dict.fromkeys(re.sub(r".*\d\.", "", name) for name in layers))
        fault = f"this model has no layer {[*unknown, placement][0]!r}"
        raise UserError(f"{fault}. Give --placement some of {known}.")
    return {n: (one.weight.shape[1], len(one.weight)) for n, one in layers.items() if n in chosen}


def precision(name: str, dtype: torch.dtype) -> torch.dtype:
    return torch.float32 if re.search(r"ln_|norm|wpe", name) else dtype


def random_transformer(config: Config, device: torch.device, dtype: torch.dtype) -> Transformer:
    net, generator, state = skeleton(config), torch.Generator().manual_seed(0), {}
    for name, like in net.state_dict().items():
        is_gain = like.dim() == 1 and name.endswith("weight")
        values = is_gain + 0.2 * torch.randn(like.shape, generator=generator)
        state[name] = values.to(device, precision(name, dtype))
    net.load_state_dict(state, assign=True)
    return net


def load_transformer(
    model: str, config: Config, device: torch.device, dtype: torch.dtype
) -> Transformer:
    net, weights, head = skeleton(config), Weights(model), "lm_head.weight"
    table = "wte.weight" if config.family == "gpt2" else "embed_tokens.weight"
    shapes = {name: tuple(like.shape) for name, like in net.state_dict().items()}
    turned = {name for name in shapes if name.startswith("h.")}  # GPT-2 stores (in, out).
    if config.tied:
        del shapes[head]
        copy = weights.views.pop(head, None)
        if copy is not None and not copy.equal(weights.views.get(table, copy)):
            raise weights.mismatch("ties its head, yet has an extra tensor lm_head.weight")
    weights.expect(shapes | {name: shapes[name][::-1] for name in turned})
    state = {name: weights.read(name, device, precision(name, dtype)) for name in shapes}
    state |= {name: state[name].t() for name in turned}
    if config.family == "gpt2" and dtype != torch.float32:
        # GPT-2's logits lie near −100, where bfloat16 counts in steps of 0.5. Move the mean token
        # vector into the position table: all logits shift to near zero, which softmax ignores.
        exact = weights.read(table, device, torch.float32, afresh=True)
        mean = exact.mean(0)
        state[table], state["wpe.weight"] = exact.sub_(mean).to(dtype), state["wpe.weight"] + mean
    net.load_state_dict({head: state[table]} | state, assign=True)
    return net
