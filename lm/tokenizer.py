"""Byte-pair tokenizers on tiktoken, built from a checkpoint's own tokenizer.json.

tiktoken merges the neighbouring byte strings whose join has the lowest rank. So each piece is
ranked by its place in the file's list of merges, and ranks are translated to token ids afterwards.
The spelling of a special token inside a text, such as <|endoftext|>, stays plain text.
"""

import re
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

import tiktoken

from support import UserError, hub

WORDS = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+|"
GPT2_SPLIT = WORDS + r" ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
SINGLE_DIGIT_SPLIT = WORDS + r"\p{N}| ?[^\s\p{L}\p{N}]+|\s+(?=\p{N})|\s+(?!\S)|\s+"
SINGLE_BYTES = [bytes([byte]) for byte in range(256)]


class Tokenizer:
    """GPT-2's kind, which SmolLM2 shares: each byte is spelled by one printable stand-in."""

    STAND_INS: ClassVar = dict(enumerate((*range(33), *range(127, 161), 173), start=256))

    def __init__(self, spec: dict[str, Any], split: str, first: Iterable[bytes] = ()) -> None:
        self.vocab: dict[str, int] = spec["model"]["vocab"]
        ids = {self.spelled(key): token for key, token in self.vocab.items()}
        pairs = (p.split(" ") if isinstance(p, str) else p for p in spec["model"]["merges"])
        merged = [self.spelled(left + right) for left, right in pairs]
        ranked = list(dict.fromkeys([*SINGLE_BYTES, *first, *merged]))
        self.ids_of_rank = [[ids[p]] if p in ids else self.unknown(p) for p in ranked]
        ranks = {piece: rank for rank, piece in enumerate(ranked)}
        self.bpe = tiktoken.Encoding("bpe", pat_str=split, mergeable_ranks=ranks, special_tokens={})

        added = spec.get("added_tokens", [])
        self.special = {t["id"] for t in added if t["special"]}  # No text is encoded to these.
        # An ordinary added token is cut out of a text before any merging: as it stands, or later.
        self.early: dict[str, int] = {}
        self.late: dict[str, int] = {}
        for t in (t for t in added if not t["special"]):
            is_late = t["normalized"] and spec.get("normalizer")
            key = self.normalised(t["content"], 0) if is_late else t["content"]
            (self.late if is_late else self.early)[key] = t["id"]
        self.pieces = {token: piece for piece, token in ids.items()}
        self.pieces |= {token: key.encode() for key, token in (self.early | self.late).items()}

        # A text starts with the token that the file puts first, or else the one between documents.
        # config.json's bos_token_id comes last, since in a chat model it may open a turn instead.
        starts = [t["id"] for t in added if t["content"] == "<|endoftext|>"]
        for step in _steps(spec.get("post_processor")):
            if opening := step.get("single", [{}])[0].get("SpecialToken"):
                starts = step["special_tokens"][opening["id"]]["ids"]
        self.start: int | None = next(iter(starts), None)

    def spelled(self, key: str) -> bytes:
        return key.translate(self.STAND_INS).encode("latin-1", errors="backslashreplace")

    def unknown(self, piece: bytes) -> list[int]:
        return []  # SmolLM2 lacks a few control bytes, and its reference drops them too.

    def normalised(self, text: str, place: int) -> str:
        return text

    def encode(self, text: str) -> list[int]:
        def merge(part: str, place: int) -> list[int]:
            return [*self.ids_of_rank[rank] for rank in self.bpe.encode_ordinary(part)]

        return _cut(text, self.early, lambda *part: _cut(self.normalised(*part), self.late, merge))

    def decode(self, tokens: list[int]) -> str:
        return b"".join(self.pieces.get(token, b"") for token in tokens).decode(errors="replace")


class SentencePiece(Tokenizer):
    """TinyLlama and Mistral: ▁ spells a space, and a rare character falls back to its bytes."""

    def __init__(self, spec: dict[str, Any], scheme: str) -> None:
        self.scheme = scheme  # when a ▁ is put before a text
        # SentencePiece merges characters, so the bytes of each character must merge first.
        letters = [key.encode() for key in spec["model"]["vocab"] if len(key) == 1]
        prefixes = [letter[:end] for letter in letters for end in range(2, len(letter) + 1)]
        super().__init__(spec, "▁*[^▁]+|▁+", prefixes)
        self.pieces |= {self.unknown(byte)[0]: byte for byte in SINGLE_BYTES}

    def spelled(self, key: str) -> bytes:
        return key.encode()

    def unknown(self, piece: bytes) -> list[int]:
        return [self.vocab[f"<0x{byte:02X}>"] for byte in piece]

    def normalised(self, text: str, place: int) -> str:
        text = text.replace(" ", "▁")
        lacks = not text.startswith("▁") and (self.scheme == "always" or place == 0)
        return "▁" + text if text and (self.scheme == "Prepend" or lacks) else text

    def decode(self, tokens: list[int]) -> str:
        return super().decode(tokens).replace("▁", " ").removeprefix(" ")


def _cut(text: str, added: dict[str, int], encode: Callable[[str, int], list[int]]) -> list[int]:
    pattern = "|".join(map(re.escape, sorted(added, key=len, reverse=True)))
    parts = enumerate(re.split(f"({pattern})", text) if added else [text])
    return [token for i, part in parts for token in ([added[part]] if i % 2 else encode(part, i))]


def _steps(stage: dict[str, Any] | None) -> list[dict[str, Any]]:
    lists = ("normalizers", "pretokenizers", "processors")
    return next((stage[key] for key in lists if key in stage), [stage]) if stage else []


def _build(spec: dict[str, Any]) -> Tokenizer:
    model, ordinary = spec["model"], [t for t in spec.get("added_tokens", []) if not t["special"]]
    unusual = "dropout continuing_subword_prefix end_of_word_suffix ignore_merges".split()
    unusual += ["lstrip", "rstrip", "single_word"]
    if model.get("type", "BPE") != "BPE" or any(
        p.get(k) for p in (model, *ordinary) for k in unusual
    ):
        raise ValueError
    steps = _steps(spec.get("normalizer")) + _steps(spec.get("pre_tokenizer"))
    spaces = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
    digits = {"type": "Digits", "individual_digits": True}
    form: list[Any] = [bool(model.get("byte_fallback")), *steps]
    match form:
        case True, {"type": "Prepend", "prepend": "▁"}, step if step == spaces:
            return SentencePiece(spec, "Prepend")
        case True, {"type": "Metaspace", "replacement": "▁", "split": False} as step:
            if step["prepend_scheme"] != "never":
                return SentencePiece(spec, step["prepend_scheme"])
        case False, *before, {"type": "ByteLevel", "add_prefix_space": False} as step:
            if step.get("use_regex", True) and before in ([], [digits]):
                return Tokenizer(spec, SINGLE_DIGIT_SPLIT if before else GPT2_SPLIT)
    raise ValueError


def load_tokenizer(model: str) -> Tokenizer:
    spec = hub.read_json(path := hub.find(model, "tokenizer.json"))
    try:
        return _build(spec)
    except KeyError, TypeError, ValueError:
        advice = "Use a model with the kind that GPT-2, SmolLM2, TinyLlama or Mistral has."
        raise UserError(f"{path} is a kind of tokenizer not implemented here. {advice}") from None
