"""all-MiniLM-L6-v2: a small BERT whose mean output is a sentence's meaning, as a unit vector."""

import unicodedata
from collections.abc import Iterator, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import tqdm

from lm import wordpiece
from lm.config import require
from lm.matmul import product_for
from lm.weights import Weights
from support import UserError, hub

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MOST_TOKENS = 256  # Where sentence-transformers cuts a text for this model.
BATCH_TOKENS = 1024
MANY = 2000  # new texts, which take long enough for a progress bar
IMPLEMENTED: dict[str, tuple[object, ...]] = {
    "model_type": ("bert",),
    "hidden_act": ("gelu",),
    "position_embedding_type": ("absolute",),
    "lowercase": (True,),
    "pooling_mode": ("mean", ["mean"]),
}


class Embedder:
    """Call it with texts to get one row each. A text is embedded once, and remembered."""

    def __init__(self, model: str = MINILM, device: torch.device | str = "cpu") -> None:
        self.config, self.device = hub.read_json(hub.find(model, "config.json")), device
        spec = hub.read_json(hub.find(model, "tokenizer.json"))
        require(model, self.config | (spec.get("normalizer") or {}), IMPLEMENTED)
        if model != MINILM:
            _require_mean_pooling(model)
        self.vocab, self.known = spec["model"]["vocab"], dict[str, np.ndarray]()
        weights, place = Weights(model), torch.device(device)
        weights.expect(dict(_shapes(self.config)))
        self.weights = {name: weights.read(name, place, torch.float32) for name in weights.views}

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        limit = min(MOST_TOKENS, self.config["max_position_embeddings"])
        new = {t: wordpiece.encode(t, self.vocab, limit) for t in texts if t not in self.known}
        waiting = sorted(new, key=lambda text: len(new[text]))  # Like lengths need little padding.
        with tqdm(None, "embedding", len(new), ascii=True, disable=len(new) < MANY) as bar:
            while waiting:
                size = min(len(waiting), BATCH_TOKENS // len(new[waiting[-1]]))
                batch = [waiting.pop() for _ in range(size)]
                self.known.update(zip(batch, self._encode([new[t] for t in batch]), strict=True))
                bar.update(size)
        vectors = np.array([self.known[text] for text in texts], np.float32)
        return vectors.reshape(-1, self.config["hidden_size"])

    @torch.no_grad()
    def _encode(self, texts: list[list[int]]) -> np.ndarray:
        def linear(x: Tensor, name: str) -> Tensor:
            return product_for(w[f"{name}.weight"])(x, w[f"{name}.weight"], w[f"{name}.bias"])

        def norm(x: Tensor, name: str) -> Tensor:
            gain, bias = w[f"{name}.LayerNorm.weight"], w[f"{name}.LayerNorm.bias"]
            return F.layer_norm(x, gain.shape, gain, bias, self.config["layer_norm_eps"])

        w, heads, longest = self.weights, self.config["num_attention_heads"], max(map(len, texts))
        ids = torch.tensor([t + [-1] * (longest - len(t)) for t in texts], device=self.device)
        real = ids >= 0
        # Only attention needs the padding, so x has none: x[grid] is (texts, longest, width).
        grid = real.flatten().cumsum(0).view_as(real) - 1
        x = w["embeddings.word_embeddings.weight"][ids]
        x = x + w["embeddings.position_embeddings.weight"][:longest]
        x = norm(x[real] + w["embeddings.token_type_embeddings.weight"][0], "embeddings")
        for layer in (f"encoder.layer.{i}" for i in range(self.config["num_hidden_layers"])):
            parts = [linear(x, f"{layer}.attention.self.{p}") for p in ("query", "key", "value")]
            q, k, v = (part[grid].unflatten(-1, (heads, -1)).transpose(1, 2) for part in parts)
            mixed = F.scaled_dot_product_attention(q, k, v, real[:, None, None]).transpose(1, 2)
            mixed = linear(mixed[real].flatten(1), f"{layer}.attention.output.dense")
            x = norm(x + mixed, f"{layer}.attention.output")
            hidden = F.gelu(linear(x, f"{layer}.intermediate.dense"))
            x = norm(x + linear(hidden, f"{layer}.output.dense"), f"{layer}.output")
        return F.normalize((x[grid] * real[..., None]).sum(1), dim=-1).cpu().numpy()


def can_read(text: str) -> bool:
    """MiniLM knows English alone. Texts in another script all look much alike to it."""
    latin = ["LATIN" in unicodedata.name(letter, "") for letter in text if letter.isalpha()]
    return 2 * sum(latin) > len(latin)


def _require_mean_pooling(model: str) -> None:
    """With neither of these files, sentence-transformers takes the mean too."""
    path, steps = hub.find_any(model, "1_Pooling/config.json"), hub.find_any(model, "modules.json")
    pooling = hub.read_json(path) if path else {}
    modes = [key[13:] for key, on in pooling.items() if on and key.startswith("pooling_mode_")]
    require(model, pooling, IMPLEMENTED)
    if others := {*modes, *["Dense"] * bool(steps and b"Dense" in steps.read_bytes())} - {
        "mean_tokens"
    }:
        raise UserError(f"{model} pools by {min(others)}, and not by the mean alone. Use {MINILM}.")


def _shapes(config: dict[str, int]) -> Iterator[tuple[str, tuple[int, ...]]]:
    width, inner = config["hidden_size"], config["intermediate_size"]
    yield "embeddings.word_embeddings.weight", (config["vocab_size"], width)
    yield "embeddings.position_embeddings.weight", (config["max_position_embeddings"], width)
    yield "embeddings.token_type_embeddings.weight", (config["type_vocab_size"], width)
    modules: dict[str, tuple[int, ...]] = {"embeddings.LayerNorm": (width,)}
    for layer in (f"encoder.layer.{i}" for i in range(config["num_hidden_layers"])):
        for part in ("self.query", "self.key", "self.value", "output.dense"):
            modules[f"{layer}.attention.{part}"] = (width, width)
        modules[f"{layer}.attention.output.LayerNorm"] = (width,)
        modules[f"{layer}.intermediate.dense"] = (inner, width)
        modules[f"{layer}.output.dense"] = (width, inner)
        modules[f"{layer}.output.LayerNorm"] = (width,)
    for name, shape in modules.items():
        yield f"{name}.weight", shape
        yield f"{name}.bias", shape[:1]
