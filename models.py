"""Two transformers, from scratch: GPT-2, and the Llama block that TinyLlama and Mistral share.

Each turns tokens into vectors, x, and passes them through a stack of blocks. A block adds two
things to x: what attention gathers from earlier tokens, and what an MLP makes of each token alone.

There is no batch axis: x is (time, width). Modules carry the names that the published checkpoints
use. The large matrices may be bfloat16; x, the norms, RoPE and attention are always float32.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from lora import Adapter

MOST_QUERIES = 512  # that attend at once


@dataclass(frozen=True)
class Config:
    family: str  # "gpt2", "llama" or "mistral"
    vocab: int
    context: int  # the most tokens in one text
    layers: int
    width: int
    mlp_width: int
    heads: int
    kv_heads: int  # fewer than `heads` in grouped-query attention
    head_size: int
    norm_eps: float
    tied: bool  # does the output head reuse the token table?
    start_token: int
    rope_theta: float = 10_000.0
    window: int | None = None  # Mistral looks back this many tokens, its own included


class Linear(nn.Module):
    """A frozen y = x Wᵀ + b, plus the update of an adapter that has one for this layer."""

    name = ""  # such as "h.0.attn.c_attn"

    def __init__(self, size_in: int, size_out: int, bias: bool = False) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(size_out, size_in))
        self.bias = nn.Parameter(torch.empty(size_out)) if bias else None
        self.product: Callable[..., Tensor] = F.linear  # The loader may put in a faster one.

    def forward(self, x: Tensor, adapter: Adapter | None) -> Tensor:
        y = self.product(x.to(self.weight.dtype), self.weight, self.bias)
        return y + adapter.update(self.name, x.float()) if adapter and self.name in adapter.a else y


def table(rows: int, width: int) -> nn.Embedding:
    """One vector for each token, or for each position."""
    return nn.Embedding.from_pretrained(torch.empty(rows, width))


def split_heads(x: Tensor, head_size: int) -> Tensor:
    """(time, heads · head_size) -> (heads, time, head_size)"""
    return x.float().unflatten(-1, (-1, head_size)).transpose(0, 1)


def attend(q: Tensor, k: Tensor, v: Tensor, visible: Tensor) -> Tensor:
    """softmax(q kᵀ / √head_size) v over the visible keys, as (queries, heads · head_size).

    q is (heads, queries, head_size), and k and v are (fewer or as many heads, keys, head_size).
    Each of theirs serves a group of neighbouring query heads, which is grouped-query attention.
    visible is (queries, keys): True where the query may look at the key. It is written out in
    products and a softmax, where PyTorch's fused kernel would hide it, and it changes no input.
    """
    if (group := len(q) // len(k)) > 1:
        k, v = k.repeat_interleave(group, dim=0), v.repeat_interleave(group, dim=0)
    scores = (q / q.shape[-1] ** 0.5) @ k.mT  # (heads, queries, keys)
    weights = scores.masked_fill(~visible, -torch.inf).softmax(dim=-1)
    return (weights @ v).transpose(0, 1).flatten(1)


def attention(q: Tensor, k: Tensor, v: Tensor, visible: Tensor) -> Tensor:
    """The scores grow with the square of a text's length, so a long one attends in pieces."""
    if len(visible) <= MOST_QUERIES:
        return attend(q, k, v, visible)
    pieces = zip(q.split(MOST_QUERIES, dim=1), visible.split(MOST_QUERIES), strict=True)
    # `checkpoint` drops a piece's scores, and computes them again for the backward pass.
    return torch.cat([checkpoint(attend, p, k, v, sees, use_reentrant=False) for p, sees in pieces])


class Transformer(nn.Module):
    """What the two models share. Each has its own `embed`, `blocks` and final `norm`."""

    embed: Callable[..., Tensor]
    blocks: Callable[..., Tensor]
    norm: Callable[..., Tensor]

    def __init__(self, c: Config) -> None:
        super().__init__()
        self.config, self.lm_head = c, Linear(c.width, c.vocab)

    def forward(self, tokens: Tensor, adapter: Adapter | None = None) -> Tensor:
        """After each token of a text, the logits of the next: (time,) -> (time, vocab).

        lm/scoring.py takes the same steps for many texts at once. Tests hold it to this.
        """
        positions = torch.arange(len(tokens), device=tokens.device)
        visible = positions[:, None] >= positions  # A token sees itself and those before it.
        x = self.embed(tokens, positions)
        x = self.blocks(x, positions, visible, adapter, slice(None))  # all of them
        return self.lm_head(self.norm(x), adapter)


# GPT-2: learned positions, LayerNorm, one fused projection for q, k and v, and a GELU layer.


class GPT2Block(nn.Module):
    def __init__(self, c: Config) -> None:
        super().__init__()
        self.head_size = c.head_size
        self.ln_1, self.attn = nn.LayerNorm(c.width, c.norm_eps), nn.ModuleDict()
        self.attn["c_attn"] = Linear(c.width, 3 * c.width, bias=True)
        self.attn["c_proj"] = Linear(c.width, c.width, bias=True)
        self.ln_2, self.mlp = nn.LayerNorm(c.width, c.norm_eps), nn.ModuleDict()
        self.mlp["c_fc"] = Linear(c.width, c.mlp_width, bias=True)
        self.mlp["c_proj"] = Linear(c.mlp_width, c.width, bias=True)

    def forward(self, x: Tensor, visible: Tensor, adapter: Adapter | None) -> Tensor:
        q, k, v = split_heads(self.attn["c_attn"](self.ln_1(x), adapter), self.head_size).chunk(3)
        x = x + self.attn["c_proj"](attention(q, k, v, visible), adapter)
        hidden = F.gelu(self.mlp["c_fc"](self.ln_2(x), adapter), approximate="tanh")
        return x + self.mlp["c_proj"](hidden, adapter)


class GPT2(Transformer):
    def __init__(self, c: Config) -> None:
        super().__init__(c)
        self.wte, self.wpe = table(c.vocab, c.width), table(c.context, c.width)
        self.h = nn.ModuleList(GPT2Block(c) for _ in range(c.layers))
        self.ln_f = nn.LayerNorm(c.width, c.norm_eps)

    def embed(self, tokens: Tensor, positions: Tensor) -> Tensor:
        return self.wte(tokens).float() + self.wpe(positions)

    def blocks(
        self, x: Tensor, positions: Tensor, visible: Tensor, adapter: Adapter | None, which: slice
    ) -> Tensor:
        for block in self.h[which]:
            x = block(x, visible, adapter)
        return x

    def norm(self, x: Tensor) -> Tensor:
        return self.ln_f(x)


# Llama and Mistral: rotary positions, RMSNorm, grouped-query attention, and a SwiGLU layer.


class RMSNorm(nn.Module):
    """LayerNorm without the mean and the bias: x / √(mean x²), times a learned gain."""

    def __init__(self, width: int, eps: float) -> None:
        super().__init__()
        self.weight, self.eps = nn.Parameter(torch.empty(width)), eps

    def forward(self, x: Tensor) -> Tensor:
        return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + self.eps) * self.weight


def rope_turns(positions: Tensor, head_size: int, theta: float) -> tuple[Tensor, Tensor]:
    """Cosine and sine, (time, head_size / 2), of pair i's angle: position · θ^(−2i / head_size).

    They lie on the same device as the positions.
    """
    speeds = 1.0 / theta ** (torch.arange(0, head_size, 2, device=positions.device) / head_size)
    angles = positions[:, None] * speeds
    return angles.cos(), angles.sin()


def rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Turn each pair of a head's features by its angle, so that q · k depends on distance alone.

    x is (heads, time, head_size), and stays as it is. In these checkpoints feature i pairs with
    feature i + head_size / 2, not with its neighbour. A quarter turn takes (1, 0) to (0, 1).
    """
    first, second = x.chunk(2, dim=-1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], dim=-1)


class LlamaBlock(nn.Module):
    def __init__(self, c: Config) -> None:
        super().__init__()
        self.head_size = c.head_size
        self.input_layernorm, self.self_attn = RMSNorm(c.width, c.norm_eps), nn.ModuleDict()
        self.self_attn["q_proj"] = Linear(c.width, c.heads * c.head_size)
        self.self_attn["k_proj"] = Linear(c.width, c.kv_heads * c.head_size)
        self.self_attn["v_proj"] = Linear(c.width, c.kv_heads * c.head_size)
        self.self_attn["o_proj"] = Linear(c.heads * c.head_size, c.width)
        self.post_attention_layernorm, self.mlp = RMSNorm(c.width, c.norm_eps), nn.ModuleDict()
        self.mlp["gate_proj"] = Linear(c.width, c.mlp_width)
        self.mlp["up_proj"] = Linear(c.width, c.mlp_width)
        self.mlp["down_proj"] = Linear(c.mlp_width, c.width)

    def forward(
        self, x: Tensor, visible: Tensor, turns: tuple[Tensor, Tensor], adapter: Adapter | None
    ) -> Tensor:
        h, attn, mlp = self.input_layernorm(x), self.self_attn, self.mlp
        q, k, v = (split_heads(attn[f"{p}_proj"](h, adapter), self.head_size) for p in "qkv")
        x = x + attn["o_proj"](attention(rope(q, *turns), rope(k, *turns), v, visible), adapter)
        h = self.post_attention_layernorm(x)
        swiglu = F.silu(mlp["gate_proj"](h, adapter)) * mlp["up_proj"](h, adapter)
        return x + mlp["down_proj"](swiglu, adapter)


class Llama(Transformer):
    def __init__(self, c: Config) -> None:
        super().__init__(c)
        self.embed_tokens = table(c.vocab, c.width)
        self.layers = nn.ModuleList(LlamaBlock(c) for _ in range(c.layers))
        self.norm = RMSNorm(c.width, c.norm_eps)

    def embed(self, tokens: Tensor, positions: Tensor) -> Tensor:
        return self.embed_tokens(tokens).float()

    def blocks(
        self, x: Tensor, positions: Tensor, visible: Tensor, adapter: Adapter | None, which: slice
    ) -> Tensor:
        if self.config.window is not None:
            visible = visible & (positions[:, None] < positions + self.config.window)
        turns = rope_turns(positions, self.config.head_size, self.config.rope_theta)
        for block in self.layers[which]:
            x = block(x, visible, turns, adapter)
        return x
