"""What is kept of one method's run through one user's stream."""

import statistics
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Answer(NamedTuple):
    metric: str
    step: int
    score: float
    memory_tokens: int


@dataclass
class Outcome:
    seed: int
    pair: int  # Intervals resample these: twin pairs, or Memora's personas.
    answers: list[Answer] = field(default_factory=list)
    totals: dict[str, float] = field(default_factory=dict)  # metrics measured once, at the end
    writes: list[int] = field(default_factory=list)  # the steps at which it wrote
    details: list[Any] = field(default_factory=list)  # whatever else an audit wants to keep

    def __post_init__(self) -> None:
        self.answers = [Answer(*answer) for answer in self.answers]  # JSON stores plain lists.

    def values(self, metric: str) -> list[float]:
        """Every measurement of a metric. There may be none."""
        if metric in self.totals:
            return [self.totals[metric]]
        if metric == "memory_tokens" and self.answers:
            return [statistics.fmean(answer.memory_tokens for answer in self.answers)]
        return [answer.score for answer in self.answers if answer.metric == metric]
