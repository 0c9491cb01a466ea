"""Pack many token sequences into one row, sharing their common beginnings.

"Omar wants mild meals" and "Omar wants spicy meals" become the tree Omar → wants → (mild → meals,
spicy → meals). Each token sees its own ancestors only, so it gets the result it would get alone,
while a prompt runs once for all its continuations and nothing is padded.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np


class Passage(NamedTuple):
    tokens: tuple[int, ...]
    first: int  # tokens[first:] are scored
    user: int = 0  # passages of different users share nothing: their adapters differ


@dataclass
class Pack:
    passages: list[Passage] = field(default_factory=list)
    paths: list[list[int]] = field(default_factory=list)  # where each passage lies in the row
    tokens: list[int] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    users: list[int] = field(default_factory=list)
    children: dict[tuple[int, int, int], int] = field(default_factory=dict)

    def add(self, passage: Passage) -> None:
        path: list[int] = []
        for position, token in enumerate(passage.tokens[:-1]):  # The last token predicts nothing.
            branch = (passage.user, path[-1] if path else -1, token)
            if branch not in self.children:
                self.children[branch] = len(self.tokens)
                self.tokens.append(token)
                self.positions.append(position)
                self.users.append(passage.user)
            path.append(self.children[branch])
        self.passages.append(passage)
        self.paths.append(path)

    def visible(self) -> np.ndarray:
        related = np.zeros((len(self.tokens), len(self.tokens)), dtype=bool)
        for path in self.paths:
            related[np.ix_(path, path)] = True
        return np.tril(related)  # An ancestor always lies earlier in the row.

    def scored(self) -> tuple[list[int], list[int]]:
        """For each scored token, passage by passage: the place that predicts it, and the token."""
        pairs = zip(self.passages, self.paths, strict=True)
        places = [place for passage, path in pairs for place in path[passage.first - 1 :]]
        return places, [token for p in self.passages for token in p.tokens[p.first :]]


def common_start(first: Sequence[int], second: Sequence[int]) -> int:
    """How many tokens the two have in common before they part."""
    parted = (i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(parted, min(len(first), len(second)))


def packs(passages: Iterable[Passage], size: int) -> Iterator[Pack]:
    """Rows of about `size` tokens. Sorting the passages puts common beginnings side by side."""
    pack = Pack()
    for passage in sorted(set(passages)):
        shared = common_start(pack.passages[-1].tokens, passage.tokens) if pack.paths else 0
        if pack.passages and len(pack.tokens) + len(passage.tokens) - shared > size:
            yield pack
            pack = Pack()
        pack.add(passage)
    if pack.passages:
        yield pack
