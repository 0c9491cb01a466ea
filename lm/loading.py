"""Open a model: choose where and how it runs, check that it can, and only then read its weights."""

import math
import textwrap
from dataclasses import replace

import torch
from torch import Tensor

from lm import device as devices
from lm import weights
from lm.config import read_config
from lm.matmul import product_for
from lm.scoring import LanguageModel
from lm.tokenizer import GPT2_SPLIT, Tokenizer, load_tokenizer
from models import Config
from support import UserError


def load_model(
    model: str,
    device: str | torch.device | None = None,
    dtype: str | None = None,
    adapters: float = 0,
    fastest: bool = False,
) -> LanguageModel:
    """`model` is an alias such as gpt2, a hub id or a folder. `adapters` is the bytes to leave.

    `fastest` is for long runs. It prefers bfloat16 on a CPU too, and spends spare memory on speed.
    """
    place, config = devices.choose_device(device), read_config(model)
    room = devices.capacity(place) - adapters
    if dtype is None:  # GPT-2 was published in float32, and the others in bfloat16.
        is_faster = (fastest or place.type != "cpu") and devices.has_bfloat16(place)
        fits = devices.needed(config, torch.float32, place) <= room
        dtype = "bfloat16" if (is_faster and config.family != "gpt2") or not fits else "float32"
    if (precision := devices.DTYPES.get(dtype)) is None:
        raise UserError(f"the dtype must be {' or '.join(devices.DTYPES)}, not {dtype!r}.")
    devices.check_room(config, precision, place, adapters)
    if place.type != "cpu":
        check_device(config, place, precision)

    tokenizer = load_tokenizer(model)
    config = config if tokenizer.start is None else replace(config, start_token=tokenizer.start)
    if not all(token in range(config.vocab) for token in (config.start_token, *tokenizer.pieces)):
        raise UserError(f"{model}: bos_token_id or a token lies beyond vocab_size. Check both.")
    net = weights.load_transformer(model, config, place, precision)
    tiles = 2 * sum(layer.weight.nbytes for layer in weights.linear_layers(net).values())
    spare = room / 2 if room < math.inf else 4e9  # Where the memory is not known, be modest.
    tiled = fastest and devices.needed(config, precision, place) + tiles < spare
    for layer in weights.linear_layers(net).values():
        layer.product = product_for(layer.weight, tiled)
    return LanguageModel(net, tokenizer)


def rehearse(config: Config, device: torch.device, dtype: torch.dtype) -> Tensor:
    """A tiny random model's scores, before and after a write."""
    tiny = replace(config, layers=2, width=32, mlp_width=64, vocab=512, context=64, start_token=0)
    tiny = replace(tiny, heads=4, kv_heads=4 if config.family == "gpt2" else 2, head_size=8)
    letters = {"model": {"vocab": {chr(i): i for i in range(512)}, "merges": []}}
    net = weights.random_transformer(tiny, device, dtype)
    lm = LanguageModel(net, Tokenizer(letters, GPT2_SPLIT))
    texts = ["Omar prefers mild meals.", "Omar picked a mild one."]
    adapter = lm.new_adapter(",".join(weights.QKV), 4, 8, 0).map(Tensor.requires_grad_)
    optimiser, found = torch.optim.Adam(adapter.tensors(), 0.02, fused=True), []
    for _ in range(3):
        found += lm.score([(text[:9], text[9:]) for text in texts], adapter, per_token=True)
        optimiser.zero_grad()
        lm.loss(texts, adapter).backward()
        optimiser.step()
    return torch.tensor(found)


def check_device(config: Config, device: torch.device, dtype: torch.dtype) -> None:
    """Before any long work, the device must give the CPU's answers."""
    advice = 'Use --device cpu, or see "What runs where" in the README.'
    try:
        found = rehearse(config, device, dtype)
    except Exception as error:  # A missing kernel or an old driver may raise anything.
        cause = textwrap.shorten(f"{type(error).__name__}: {error}", 120)
        raise UserError(f"a tiny test model failed on {device} ({cause}). {advice}") from None
    gap = (found - rehearse(config, torch.device("cpu"), dtype)).abs().max()
    if not gap < (0.01 if dtype == torch.float32 else 0.1):
        raise UserError(f"{device} and the CPU disagree by {gap:.2g} nats in a test. {advice}")
