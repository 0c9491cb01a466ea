"""all-MiniLM-L6-v2: a small BERT whose mean output is a sentence's meaning, as a unit vector."""

import unicodedata
from collections.abc import Iterator, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import tqdm

from support import hub
from support.config import require
from support.matmul import frozen_linear
from support.weights import Weights
from support.wordpiece import WordPiece

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MOST_TOKENS = 256  # Where sentence-transformers cuts a text for this model.
BATCH_TOKENS = 1024
MANY = 2000  # new texts, which take long enough for a progress bar
IMPLEMENTED = {
    "model_type": ("bert",),
    "hidden_act": ("gelu",),
    "position_embedding_type": ("absolute",),
}


class Embedder:
    """Call it with texts to get one row each. A text is embedded once, and remembered."""

    def __init__(self, model: str = MINILM, device: torch.device | str = "cpu") -> None:
        config = hub.read_json(hub.find(model, "config.json"))
        require(model, config, IMPLEMENTED)
        self.device, self.width = device, config["hidden_size"]
        self.layers, self.heads = config["num_hidden_layers"], config["num_attention_heads"]
        self.eps = config["layer_norm_eps"]
        vocab = hub.read_json(hub.find(model, "tokenizer.json"))["model"]["vocab"]
        self.tokenizer = WordPiece(vocab, min(MOST_TOKENS, config["max_position_embeddings"]))

        weights, shapes = Weights(model), dict(_shapes(config))
        for unused in ("embeddings.position_ids", "pooler.dense.weight", "pooler.dense.bias"):
            weights.places.pop(unused, None)
        weights.expect(set(shapes))
        self.weights = {n: weights.read(n, s).to(device, torch.float32) for n, s in shapes.items()}
        self.known: dict[str, np.ndarray] = {}

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        new = {text: self.tokenizer.encode(text) for text in texts if text not in self.known}
        waiting = sorted(new, key=lambda text: len(new[text]))  # Like lengths need little padding.
        quiet = len(waiting) < MANY
        with tqdm(
            desc="embedding", total=len(waiting), ascii=True, mininterval=2, disable=quiet
        ) as bar:
            while waiting:
                size = min(len(waiting), BATCH_TOKENS // len(new[waiting[-1]]))
                batch = [waiting.pop() for _ in range(size)]
                self.known.update(zip(batch, self._encode([new[t] for t in batch]), strict=True))
                bar.update(size)
        return np.array([self.known[text] for text in texts], np.float32).reshape(-1, self.width)

    @torch.no_grad()
    def _encode(self, texts: list[list[int]]) -> np.ndarray:
        def linear(x: Tensor, name: str) -> Tensor:
            return frozen_linear(x, w[f"{name}.weight"], w[f"{name}.bias"])

        def norm(x: Tensor, name: str) -> Tensor:
            gain, bias = w[f"{name}.LayerNorm.weight"], w[f"{name}.LayerNorm.bias"]
            return F.layer_norm(x, gain.shape, gain, bias, self.eps)

        w, longest = self.weights, max(map(len, texts))
        ids = torch.tensor([t + [-1] * (longest - len(t)) for t in texts], device=self.device)
        real = ids >= 0
        x = w["embeddings.word_embeddings.weight"][ids]
        x = x + w["embeddings.position_embeddings.weight"][:longest]
        x = norm(x + w["embeddings.token_type_embeddings.weight"][0], "embeddings")
        for layer in (f"encoder.layer.{i}" for i in range(self.layers)):
            parts = [linear(x, f"{layer}.attention.self.{p}") for p in ("query", "key", "value")]
            q, k, v = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
            mixed = F.scaled_dot_product_attention(q, k, v, real[:, None, None, :])
            mixed = linear(mixed.transpose(1, 2).flatten(2), f"{layer}.attention.output.dense")
            x = norm(x + mixed, f"{layer}.attention.output")
            hidden = F.gelu(linear(x, f"{layer}.intermediate.dense"))
            x = norm(x + linear(hidden, f"{layer}.output.dense"), f"{layer}.output")
        return F.normalize((x * real[..., None]).sum(1), dim=-1).cpu().numpy()


def can_read(text: str) -> bool:
    """MiniLM knows English alone. Texts in another script all look much alike to it."""
    latin = ["LATIN" in unicodedata.name(letter, "") for letter in text if letter.isalpha()]
    return 2 * sum(latin) > len(latin)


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
