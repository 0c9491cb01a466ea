"""Byte-pair tokenizers on tiktoken, built from a checkpoint's own tokenizer.json.

tiktoken merges the neighbouring byte strings whose join has the lowest rank. So each piece is
ranked by its place in the file's list of merges, and ranks are translated to token ids afterwards.
The spelling of a special token inside a text, such as <|endoftext|>, stays plain text.
"""

from collections.abc import Iterable
from typing import Any, ClassVar

import tiktoken

from support import hub
from support.errors import UserError

WORDS = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+|"
GPT2_SPLIT = WORDS + r" ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
SINGLE_DIGIT_SPLIT = WORDS + r"\p{N}| ?[^\s\p{L}\p{N}]+|\s+(?=\p{N})|\s+(?!\S)|\s+"
SINGLE_BYTES = [bytes([byte]) for byte in range(256)]


class Tokenizer:
    """What the two kinds share. A kind says how its vocabulary spells bytes."""

    special: set[int]  # ids, such as the end of a text, that no text is encoded to

    def __init__(self, model: dict[str, Any], split: str, first: Iterable[bytes] = ()) -> None:
        self.vocab: dict[str, int] = model["vocab"]
        ids = {self.spelled(key): token for key, token in self.vocab.items()}
        self.pieces = {token: piece for piece, token in ids.items()}
        halves = (pair.split(" ") if isinstance(pair, str) else pair for pair in model["merges"])
        merged = [self.spelled(left + right) for left, right in halves]
        ranked = list(dict.fromkeys([*SINGLE_BYTES, *first, *merged]))
        self.ids_of_rank = [[ids[p]] if p in ids else self.unknown(p) for p in ranked]
        ranks = {piece: rank for rank, piece in enumerate(ranked)}
        self.bpe = tiktoken.Encoding("bpe", pat_str=split, mergeable_ranks=ranks, special_tokens={})

    def spelled(self, key: str) -> bytes:
        return key.encode()

    def unknown(self, piece: bytes) -> list[int]:
        return []  # SmolLM2 lacks a few control bytes, and its reference drops them too.

    def encode(self, text: str) -> list[int]:
        return [i for rank in self.bpe.encode_ordinary(text) for i in self.ids_of_rank[rank]]

    def decode(self, tokens: list[int]) -> str:
        return b"".join(self.pieces.get(token, b"") for token in tokens).decode(errors="replace")


class ByteLevel(Tokenizer):
    """GPT-2 and SmolLM2: each byte is spelled by one printable stand-in character."""

    UNPRINTABLE = (*range(33), *range(127, 161), 173)
    STAND_INS: ClassVar = dict(enumerate(UNPRINTABLE, start=256))

    def spelled(self, key: str) -> bytes:
        return key.translate(self.STAND_INS).encode("latin-1", errors="backslashreplace")


class SentencePiece(Tokenizer):
    """TinyLlama and Mistral: ▁ spells a space, and a rare character falls back to its bytes."""

    def __init__(self, model: dict[str, Any], always_prepend: bool) -> None:
        self.always_prepend = always_prepend
        # SentencePiece merges characters, so the bytes of each character must merge first.
        letters = [key.encode() for key in model["vocab"] if len(key) == 1]
        prefixes = [letter[:end] for letter in letters for end in range(2, len(letter) + 1)]
        super().__init__(model, "▁*[^▁]+|▁+", prefixes)
        self.pieces |= {self.unknown(byte)[0]: byte for byte in SINGLE_BYTES}

    def unknown(self, piece: bytes) -> list[int]:
        return [self.vocab[f"<0x{byte:02X}>"] for byte in piece]

    def encode(self, text: str) -> list[int]:
        text = text.replace(" ", "▁")
        prepend = text and (self.always_prepend or not text.startswith("▁"))
        return super().encode("▁" + text if prepend else text)

    def decode(self, tokens: list[int]) -> str:
        return super().decode(tokens).replace("▁", " ").removeprefix(" ")


def load_tokenizer(model: str) -> Tokenizer:
    path = hub.find(model, "tokenizer.json")
    spec = hub.read_json(path)
    try:
        tokenizer = _build(spec)
    except (KeyError, TypeError, ValueError):
        tokenizer = None
    if tokenizer is None:
        raise UserError(
            f"{path} is a kind of tokenizer that is not implemented here. "
            "Use a model with the kind that GPT-2, SmolLM2, TinyLlama or Mistral has."
        )
    tokenizer.special = {token["id"] for token in spec.get("added_tokens", [])}
    return tokenizer


def _build(spec: dict[str, Any]) -> Tokenizer | None:
    model = spec["model"]
    unusual = ("dropout", "continuing_subword_prefix", "end_of_word_suffix", "ignore_merges")
    if model.get("type", "BPE") != "BPE" or any(model.get(key) for key in unusual):
        return None
    if not all(token["special"] for token in spec.get("added_tokens", [])):
        return None
    steps = _steps(spec.get("normalizer")) + _steps(spec.get("pre_tokenizer"))
    if model.get("byte_fallback"):
        match steps:
            case [
                {"type": "Prepend", "prepend": "▁"},
                {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
            ]:
                return SentencePiece(model, always_prepend=True)
            case [{"type": "Metaspace", "replacement": "▁", "split": False} as step]:
                if step["prepend_scheme"] != "never":
                    return SentencePiece(model, always_prepend=False)
        return None
    match steps:
        case [*before, {"type": "ByteLevel", "add_prefix_space": False} as step]:
            if step.get("use_regex", True) and not before:
                return ByteLevel(model, GPT2_SPLIT)
            digits = {"type": "Digits", "individual_digits": True}
            if step.get("use_regex", True) and before == [digits]:
                return ByteLevel(model, SINGLE_DIGIT_SPLIT)
    return None


def _steps(stage: dict[str, Any] | None) -> list[dict[str, Any]]:
    if stage is None:
        return []
    return stage.get("normalizers", stage.get("pretokenizers", [stage]))
