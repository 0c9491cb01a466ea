"""BERT's uncased WordPiece tokenizer, which the embedder uses."""

import functools
import re
import string
import unicodedata

CJK = "[\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0002a6df\U0002a700-\U0002b81f"
CJK += "\U0002b920-\U0002ceaf\U0002f800-\U0002fa1f]"
LONGEST_WORD = 100


@functools.cache
def _normalised(character: str) -> str:
    """Lower case without accents, with spaces around whatever is a word by itself."""
    if character in "\t\n\r":
        return " "
    if character == "\ufffd" or unicodedata.category(character) in ("Cc", "Cf", "Co", "Cs"):
        return ""
    parts = [c for c in unicodedata.normalize("NFD", character) if unicodedata.category(c) != "Mn"]
    plain = "".join(parts).lower()
    punctuation = any(c in string.punctuation or unicodedata.category(c)[0] == "P" for c in plain)
    return f" {plain} " if punctuation or re.match(CJK, character) else plain


def _pieces(word: str, vocab: dict[str, int]) -> list[int]:
    """Take the longest known piece from the left, again and again."""
    tokens: list[int] = []
    while word:
        mark, ends = "##" if tokens else "", range(len(word), 0, -1)
        known = (end for end in ends if mark + word[:end] in vocab)
        if len(word) > LONGEST_WORD or (end := next(known, None)) is None:
            return [vocab["[UNK]"]]
        tokens.append(vocab[mark + word[:end]])
        word = word[end:]
    return tokens


def encode(text: str, vocab: dict[str, int], limit: int) -> list[int]:
    words = "".join(map(_normalised, text)).split()[:limit]
    tokens = [*_pieces(word, vocab) for word in words]
    return [vocab["[CLS]"], *tokens[: limit - 2], vocab["[SEP]"]]
