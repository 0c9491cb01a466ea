"""BERT's uncased WordPiece tokenizer, which the embedder uses."""

import functools
import string
import unicodedata

CJK = (
    (0x3400, 0x4DBF),
    (0x4E00, 0x9FFF),
    (0xF900, 0xFAFF),
    (0x20000, 0x2A6DF),
    (0x2A700, 0x2B81F),
    (0x2B920, 0x2CEAF),
    (0x2F800, 0x2FA1F),
)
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
    alone = punctuation or any(low <= ord(character) <= high for low, high in CJK)
    return f" {plain} " if alone else plain


class WordPiece:
    def __init__(self, vocab: dict[str, int], limit: int) -> None:
        self.vocab, self.limit = vocab, limit

    def encode(self, text: str) -> list[int]:
        words = "".join(map(_normalised, text)).split()[: self.limit]
        tokens = [token for word in words for token in self._pieces(word)]
        return [self.vocab["[CLS]"], *tokens[: self.limit - 2], self.vocab["[SEP]"]]

    def _pieces(self, word: str) -> list[int]:
        """Take the longest known piece from the left, again and again."""
        tokens: list[int] = []
        while word:
            mark = "##" if tokens else ""
            ends = range(len(word), 0, -1) if len(word) <= LONGEST_WORD else ()
            end = next((end for end in ends if mark + word[:end] in self.vocab), None)
            if end is None:
                return [self.vocab["[UNK]"]]
            tokens.append(self.vocab[mark + word[:end]])
            word = word[end:]
        return tokens
