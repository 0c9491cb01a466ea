"""Two transformers, from scratch: GPT-2, and the Llama block that TinyLlama and Mistral share.

There is no batch axis. Many texts are packed into one row of tokens, and a `Layout` gives each
token's position in its own text and the tokens it may look at. So nothing is spent on padding.

Modules carry the names that the published checkpoints use. The large matrices may be bfloat16;
the residual stream, the norms, RoPE and attention are always float32.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lora import Adapter
from support.matmul import frozen_linear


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


@dataclass(frozen=True)
class Layout:
    positions: Tensor  # (time,)
    visible: Tensor  # (time, time): may the row's token look at the column's?


class Table(nn.Module):
    """One vector for each token, or for each position."""

    def __init__(self, rows: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(rows, width))

    def forward(self, ids: Tensor) -> Tensor:
        return self.weight[ids].float()


class Linear(nn.Module):
    """A frozen y = x Wᵀ + b, plus the update of an adapter if it is handed one."""

    name: str  # such as "h.0.attn.c_attn": Transformer, below, names the layers that LoRA adapts

    def __init__(self, size_in: int, size_out: int, bias: bool = False) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(size_out, size_in))
        self.bias = nn.Parameter(torch.empty(size_out)) if bias else None

    def forward(self, x: Tensor, adapter: Adapter | None = None) -> Tensor:
        y = frozen_linear(x, self.weight, self.bias)
        return y if adapter is None else y + adapter.update(self.name, x)


def split_heads(x: Tensor, head_size: int) -> Tensor:
    """(time, heads · head_size) -> (heads, time, head_size)"""
    return x.float().unflatten(-1, (-1, head_size)).transpose(0, 1)


def attend(q: Tensor, k: Tensor, v: Tensor, visible: Tensor) -> Tensor:
    """softmax(q kᵀ / √head_size) v over the visible tokens, as (time, heads · head_size).

    q is (heads, time, head_size). k and v may have fewer heads: each then serves a group of
    neighbouring query heads, which is grouped-query attention.
    """
    # PyTorch's fused kernel wants a batch axis, so it gets one of length 1.
    mixed = F.scaled_dot_product_attention(q[None], k[None], v[None], visible, enable_gqa=True)
    return mixed[0].transpose(0, 1).flatten(1)


# GPT-2: learned positions, LayerNorm, one fused projection for q, k and v, and a GELU layer.


class GPT2Block(nn.Module):
    def __init__(self, c: Config) -> None:
        super().__init__()
        self.head_size = c.head_size
        self.ln_1 = nn.LayerNorm(c.width, c.norm_eps)
        self.attn = nn.ModuleDict()
        self.attn["c_attn"] = Linear(c.width, 3 * c.width, bias=True)
        self.attn["c_proj"] = Linear(c.width, c.width, bias=True)
        self.ln_2 = nn.LayerNorm(c.width, c.norm_eps)
        self.mlp = nn.ModuleDict()
        self.mlp["c_fc"] = Linear(c.width, c.mlp_width, bias=True)
        self.mlp["c_proj"] = Linear(c.mlp_width, c.width, bias=True)

    def forward(self, x: Tensor, layout: Layout, adapter: Adapter | None) -> Tensor:
        qkv = self.attn["c_attn"](self.ln_1(x), adapter)
        q, k, v = (split_heads(part, self.head_size) for part in qkv.chunk(3, dim=-1))
        x = x + self.attn["c_proj"](attend(q, k, v, layout.visible))
        hidden = F.gelu(self.mlp["c_fc"](self.ln_2(x)), approximate="tanh")
        return x + self.mlp["c_proj"](hidden)


class GPT2(nn.Module):
    def __init__(self, c: Config) -> None:
        super().__init__()
        self.wte = Table(c.vocab, c.width)
        self.wpe = Table(c.context, c.width)
        self.h = nn.ModuleList(GPT2Block(c) for _ in range(c.layers))
        self.ln_f = nn.LayerNorm(c.width, c.norm_eps)

    def embed(self, tokens: Tensor, layout: Layout) -> Tensor:
        return self.wte(tokens) + self.wpe(layout.positions)

    def forward(self, x: Tensor, layout: Layout, adapter: Adapter | None, part: slice) -> Tensor:
        for block in self.h[part]:
            x = block(x, layout, adapter)
        return x

    def norm(self, x: Tensor) -> Tensor:
        return self.ln_f(x)


# Llama and Mistral: rotary positions, RMSNorm, grouped-query attention, and a SwiGLU layer.


class RMSNorm(nn.Module):
    """LayerNorm without the mean and the bias: x / √(mean x²), times a learned gain."""

    def __init__(self, width: int, eps: float) -> None:
        super().__init__()
        self.eps = eps
        self.weight = nn.Parameter(torch.empty(width))

    def forward(self, x: Tensor) -> Tensor:
        return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + self.eps) * self.weight


def rope_turns(positions: Tensor, head_size: int, theta: float) -> tuple[Tensor, Tensor]:
    """Cosine and sine, (time, head_size / 2), of pair i's angle: position · θ^(−2i / head_size)."""
    speeds = 1.0 / theta ** (torch.arange(0, head_size, 2, device=positions.device) / head_size)
    angles = positions[:, None] * speeds
    return angles.cos(), angles.sin()


def rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Turn each pair of a head's features by its angle, so that q · k depends on distance alone.

    In these checkpoints feature i pairs with feature i + head_size / 2, not with its neighbour.
    """
    first, second = x.chunk(2, dim=-1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], dim=-1)


class LlamaBlock(nn.Module):
    def __init__(self, c: Config) -> None:
        super().__init__()
        self.head_size = c.head_size
        self.input_layernorm = RMSNorm(c.width, c.norm_eps)
        self.self_attn = nn.ModuleDict()
        self.self_attn["q_proj"] = Linear(c.width, c.heads * c.head_size)
        self.self_attn["k_proj"] = Linear(c.width, c.kv_heads * c.head_size)
        self.self_attn["v_proj"] = Linear(c.width, c.kv_heads * c.head_size)
        self.self_attn["o_proj"] = Linear(c.heads * c.head_size, c.width)
        self.post_attention_layernorm = RMSNorm(c.width, c.norm_eps)
        self.mlp = nn.ModuleDict()
        self.mlp["gate_proj"] = Linear(c.width, c.mlp_width)
        self.mlp["up_proj"] = Linear(c.width, c.mlp_width)
        self.mlp["down_proj"] = Linear(c.mlp_width, c.width)

    def forward(
        self, x: Tensor, visible: Tensor, turns: tuple[Tensor, Tensor], adapter: Adapter | None
    ) -> Tensor:
        h = self.input_layernorm(x)
        q, k, v = (
            split_heads(self.self_attn[name](h, adapter), self.head_size)
            for name in ("q_proj", "k_proj", "v_proj")
        )
        x = x + self.self_attn["o_proj"](attend(rope(q, *turns), rope(k, *turns), v, visible))
        h = self.post_attention_layernorm(x)
        swiglu = F.silu(self.mlp["gate_proj"](h)) * self.mlp["up_proj"](h)
        return x + self.mlp["down_proj"](swiglu)


class Llama(nn.Module):
    def __init__(self, c: Config) -> None:
        super().__init__()
        self.config = c
        self.embed_tokens = Table(c.vocab, c.width)
        self.layers = nn.ModuleList(LlamaBlock(c) for _ in range(c.layers))
        self.norm = RMSNorm(c.width, c.norm_eps)

    def embed(self, tokens: Tensor, layout: Layout) -> Tensor:
        return self.embed_tokens(tokens)

    def forward(self, x: Tensor, layout: Layout, adapter: Adapter | None, part: slice) -> Tensor:
        c, visible = self.config, layout.visible
        if c.window is not None:
            distance = layout.positions[:, None] - layout.positions[None, :]
            visible = visible & (distance < c.window)
        turns = rope_turns(layout.positions, c.head_size, c.rope_theta)
        for block in self.layers[part]:
            x = block(x, visible, turns, adapter)
        return x


class Transformer(nn.Module):
    """Either body, and the head that turns its output into logits for the next token."""

    def __init__(self, c: Config) -> None:
        super().__init__()
        self.config = c
        self.body = GPT2(c) if c.family == "gpt2" else Llama(c)
        self.lm_head = None if c.tied else Linear(c.width, c.vocab)
        self.adapted: dict[str, tuple[int, int]] = {}  # where LoRA goes, with (in, out) sizes
        for name, layer in self.body.named_modules():
            if name.endswith(("c_attn", "q_proj", "k_proj", "v_proj")):
                layer.name = name
                self.adapted[name] = (layer.weight.shape[1], layer.weight.shape[0])

    def forward(
        self, tokens: Tensor, layout: Layout, wanted: Tensor, adapter: Adapter | None = None
    ) -> Tensor:
        """Logits, (wanted, vocab). The head is large, so it runs at the `wanted` tokens only."""
        x = self.body.embed(tokens, layout)
        x = self.body(x, layout, adapter, slice(None))  # all of the blocks
        return self.head(x[wanted])

    def head(self, x: Tensor) -> Tensor:
        table = self.body.wte if isinstance(self.body, GPT2) else self.body.embed_tokens
        return frozen_linear(self.body.norm(x), (self.lm_head or table).weight)
