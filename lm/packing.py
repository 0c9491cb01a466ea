"""Pack many token sequences into one row, sharing their common beginnings.

"Omar wants mild meals" and "Omar wants spicy meals" become the tree Omar → wants → (mild → meals,
spicy → meals). Each token keeps its own position and sees its own ancestors only, so it gets the
result it would get alone, while a prompt runs once for all its continuations and nothing is padded.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor


class Passage(NamedTuple):
    tokens: tuple[int, ...]
    first: int  # tokens[first:] are scored
    user: int = 0  # passages of different users share nothing: their adapters differ


class Pack:
    def __init__(self, passages: Iterable[Passage] = ()) -> None:
        self.passages: list[Passage] = []
        self.paths: list[list[int]] = []  # where each passage lies in the row
        self.row: dict[tuple[int, int, int, int], int] = {}  # (user, parent, token, position)
        self.places: list[int] = []  # for each scored token, the place that predicts it
        self.targets: list[int] = []  # and the token itself
        for passage in passages:
            self.add(passage)

    def add(self, passage: Passage) -> None:
        path = [-1]
        for position, token in enumerate(passage.tokens[:-1]):  # The last token predicts nothing.
            branch = passage.user, path[-1], token, position
            path.append(self.row.setdefault(branch, len(self.row)))
        self.passages.append(passage)
        self.paths.append(path[1:])
        self.places += path[passage.first :]
        self.targets += passage.tokens[passage.first :]

    def inputs(self, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
        """The row's tokens, their positions, and which of them each may see."""
        related = np.zeros((len(self.row), len(self.row)), dtype=bool)
        for path in self.paths:
            related[np.ix_(path, path)] = True
        _, _, tokens, positions = torch.tensor(list(self.row), device=device).T
        return tokens, positions, torch.as_tensor(related, device=device).tril_()


def common_start(first: Sequence[int], second: Sequence[int]) -> int:
    """How many tokens the two have in common before they part."""
    parted = (i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(parted, min(len(first), len(second)))


def packs(passages: Iterable[Passage], size: int) -> Iterator[Pack]:
    """Rows of about `size` tokens. Sorting the passages puts common beginnings side by side."""
    pack = Pack()
    for passage in sorted(set(passages)):
        shared = common_start(pack.passages[-1].tokens, passage.tokens) if pack.paths else 0
        if pack.passages and len(pack.row) + len(passage.tokens) - shared > size:
            yield pack
            pack = Pack()
        pack.add(passage)
    if pack.passages:
        yield pack
