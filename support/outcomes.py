"""What is kept of one method's run through one user's stream."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Answer(NamedTuple):
    metric: str
    step: int
    prompt: str
    answer: str
    rival: str
    margin: float  # log p(answer) − log p(rival)
    memory_tokens: int  # of recalled text, as far as it fitted the model's context

    @property
    def score(self) -> float:
        return 0.5 if self.margin == 0 else float(self.margin > 0)


@dataclass
class Outcome:
    seed: int
    pair: int  # Intervals resample these: twin pairs, or Memora's personas.
    twin: int = 0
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
            return [sum(answer.memory_tokens for answer in self.answers) / len(self.answers)]
        return [answer.score for answer in self.answers if answer.metric == metric]

    def is_amount(self, metric: str) -> bool:
        """Is it a cost or a count, with no upper limit? The rest are shares of probes."""
        return metric in self.totals or metric == "memory_tokens"


Outcomes = dict[tuple[str, str], list[Outcome]]  # one table's, by (condition, method)
