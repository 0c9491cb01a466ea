"""Turn a checkpoint's config.json into a Config, refusing whatever the blocks do not implement.

A key that is absent means what it means in transformers.
"""

from typing import Any

from models import Config
from support import UserError, hub

# For each feature that would change the arithmetic, the values that models.py implements.
IMPLEMENTED: dict[str, tuple[Any, ...]] = {
    "activation_function": ("gelu_new", "gelu_pytorch_tanh"),
    "scale_attn_weights": (True,),
    "scale_attn_by_inverse_layer_idx": (False,),
    "add_cross_attention": (False,),
    "hidden_act": ("silu",),
    "attention_bias": (False,),
    "mlp_bias": (False,),
    "rope_type": ("default",),
    "rope_interleaved": (False,),
    "partial_rotary_factor": (1, None),
    "layer_types": (None,),
    "quantization_config": (None,),
}


def read_config(model: str) -> Config:
    path = hub.find(model, "config.json")
    raw = hub.read_json(path)
    if (family := raw.get("model_type")) not in ("gpt2", "llama", "mistral"):
        raise UserError(f"{model} has model_type {family!r}. Use a gpt2, llama or mistral model.")
    rope = raw.get("rope_scaling") or raw.get("rope_parameters") or {}
    raw = {**raw, "rope_type": rope.get("type", "default"), **rope}
    require(model, raw, IMPLEMENTED)
    try:
        return _gpt2(raw) if family == "gpt2" else _llama(raw)
    except KeyError as key:
        raise UserError(f"{path} lacks {key}. Use the checkpoint's own config.json.") from None


def require(model: str, raw: dict[str, Any], implemented: dict[str, tuple[Any, ...]]) -> None:
    for key, values in implemented.items():
        if raw.get(key, values[0]) not in values:
            feature = "RoPE scaling" if key == "rope_type" else "that"
            fault = f"{model} sets {key} to {raw[key]!r}, and {feature} is not implemented here"
            raise UserError(f"{fault}. Use another model.")


def _gpt2(raw: dict[str, Any]) -> Config:
    return Config(
        family="gpt2",
        vocab=raw["vocab_size"],
        context=raw["n_positions"],
        layers=raw["n_layer"],
        width=raw["n_embd"],
        mlp_width=raw.get("n_inner") or 4 * raw["n_embd"],
        heads=raw["n_head"],
        kv_heads=raw["n_head"],
        head_size=raw["n_embd"] // raw["n_head"],
        norm_eps=raw.get("layer_norm_epsilon", 1e-5),
        tied=raw.get("tie_word_embeddings", True),
        start_token=raw.get("bos_token_id", 50256),
    )


def _llama(raw: dict[str, Any]) -> Config:
    mistral, heads = raw["model_type"] == "mistral", raw["num_attention_heads"]
    return Config(
        family=raw["model_type"],
        vocab=raw["vocab_size"],
        context=raw["max_position_embeddings"],
        layers=raw["num_hidden_layers"],
        width=raw["hidden_size"],
        mlp_width=raw["intermediate_size"],
        heads=heads,
        kv_heads=raw.get("num_key_value_heads", 8 if mistral else heads) or heads,
        head_size=raw.get("head_dim") or raw["hidden_size"] // heads,
        norm_eps=raw.get("rms_norm_eps", 1e-6),
        tied=raw.get("tie_word_embeddings", False),
        start_token=raw.get("bos_token_id", 1),
        rope_theta=raw.get("rope_theta", 10_000.0),
        window=raw.get("sliding_window", 4096) if mistral else None,
    )
