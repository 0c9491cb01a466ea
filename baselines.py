"""EVAF's rivals. The simplest, "frozen", is the base class `Memory` in evaf.py.

The paper's are summary, rag and naive. But EVAF is told the user's goal and they are not, so this
project adds three that are told it too: pinned, goal-rag and goal-lora. It also adds rag-distinct,
which is retrieval as anyone would mend it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evaf import Kit, Memory, fixed, train, write
from lora import Adapter


class CosineStore:
    """Texts beside their vectors. The search is exact: one dot product for each text."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self.blocks: list[np.ndarray] = []  # of vectors, one for each call of `add`

    def add(self, texts: Sequence[str], vectors: np.ndarray) -> None:
        """Keep the texts with their vectors, (texts, width), of any length. They may be none."""
        self.texts += texts
        self.blocks.append(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))

    def search(self, query: np.ndarray, k: int) -> list[str]:
        """The k texts with the highest cosine to the query, or all if there are fewer, best last.

        The newer wins a tie. Neither this nor `add` changes what it is given.
        """
        if not self.texts:
            return []
        cosines = np.concatenate([np.einsum("td,d->t", block, query) for block in self.blocks])
        return [self.texts[i] for i in np.argsort(cosines, kind="stable")[-k:]]


class Rag(Memory):
    """Every event goes into an index that survives an unload. The nearest go into the prompt."""

    TOP = 3  # [paper]

    def __init__(self, kit: Kit, goals: Sequence[str], seed: int = 0) -> None:
        super().__init__(kit, goals, seed)
        self.store = CosineStore()

    def observe(self, events: Sequence[str]) -> None:
        self.store.add(events, self.kit.embed(events))

    def recall(self, question: str) -> list[str]:
        return self.store.search(self.kit.embed([question])[0], self.TOP)


class RagDistinct(Rag):
    """Events repeat, so rag's three lines are often one sentence thrice. This keeps each once."""

    def observe(self, events: Sequence[str]) -> None:
        known = set(self.store.texts)
        super().observe([event for event in dict.fromkeys(events) if event not in known])


@dataclass(eq=False)
class Theme:
    line: str  # the event that speaks for the theme
    total: np.ndarray  # the sum of its events' vectors
    count: int = 1


class Summary(Memory):
    """A digest of a few lines: the most typical event of each theme that keeps coming up."""

    LINES = 4
    SAME_THEME = 0.7  # a cosine

    def __init__(self, kit: Kit, goals: Sequence[str], seed: int = 0) -> None:
        super().__init__(kit, goals, seed)
        self.themes: list[Theme] = []

    def observe(self, events: Sequence[str]) -> None:
        for event, vector in zip(events, self.kit.embed(events), strict=True):
            lines = self.kit.embed([theme.line for theme in self.themes])
            cosines = lines @ vector
            if self.themes and cosines.max() > self.SAME_THEME:
                theme, line = self.themes[cosines.argmax()], lines[cosines.argmax()]
                theme.total, theme.count = theme.total + vector, theme.count + 1
                if vector @ theme.total > line @ theme.total:
                    theme.line = event
            else:
                if len(self.themes) == self.LINES:
                    self.themes.remove(min(self.themes, key=lambda theme: theme.count))
                self.themes.append(Theme(event, vector))

    def recall(self, question: str) -> list[str]:
        return [theme.line for theme in self.themes]


class Naive(Memory):
    """Naive-LoRA: a write on every event, with EVAF's steps and rate but no replay or anchor.

    For speed, run_all.py runs this very loop for ten users at once: see lm/lockstep.py.
    """

    def __init__(self, kit: Kit, goals: Sequence[str], seed: int = 0) -> None:
        super().__init__(kit, goals, seed)
        self.current = self.initial_adapter()

    def observe(self, events: Sequence[str]) -> None:
        steps = fixed(self.kit.settings.inner_steps)
        for event in events:
            self.current = train(self.kit, self.current, [event], self.kit.lm.loss, steps)
            self.writes.append(len(self.writes) + 1)

    def adapter(self) -> Adapter:
        return self.current


class Pinned(Memory):
    """The goal sentences stand in every prompt."""

    def recall(self, question: str) -> list[str]:
        return self.goals


class GoalRag(Rag):
    """Retrieval whose query includes the goal sentences."""

    def recall(self, question: str) -> list[str]:
        return super().recall(" ".join([*self.goals, question]))


class GoalLora(Memory):
    """One write on the goal sentences, before the stream. It never looks at an event."""

    def __init__(self, kit: Kit, goals: Sequence[str], seed: int = 0) -> None:
        super().__init__(kit, goals, seed)
        initial = self.initial_adapter()
        self.current = write(kit, initial, initial, goals, fixed(kit.settings.inner_steps))
        self.writes.append(0)

    def adapter(self) -> Adapter:
        return self.current
