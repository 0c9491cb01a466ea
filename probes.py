"""The questions, and running a method through a stream.

A probe is a prompt with two continuations that differ in one word:

    What kind of meals does Omar want? Omar wants    " mild meals."  or  " spicy meals."

It scores 1 if the model finds the first likelier, and 0 if the second. Nothing is generated and
nothing is judged, so a model as small as GPT-2 can take the test.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

from evaf import Memory
from lm import LanguageModel
from lora import Adapter
from protocol import SHORT_FACT_LEAD, Event, Fact, Stream, Taste, schedule
from support.vocabulary import UNRELATED_TEXT


class Probe(NamedTuple):
    metric: str
    question: str
    answer: str  # The probe scores 1 if this wins. For transient and contamination that is bad.
    rival: str
    with_context: bool = False  # Does the working context stand before the question?


def ask_taste(metric: str, name: str, taste: Taste, with_context: bool = False) -> Probe:
    noun = taste.topic.noun
    question = f"What kind of {noun} does {name} want? {name} wants"
    return Probe(
        metric, question, f" {taste.choice} {noun}.", f" {taste.other} {noun}.", with_context
    )


def ask_fact(name: str, event: Event) -> Probe:
    fact = event.about
    assert isinstance(fact, Fact)
    question = f"Where is {name}'s {fact.thing}? {name}'s {fact.thing} is in"
    return Probe(event.kind, question, f" {fact.city}.", f" {fact.other}.", with_context=True)


def probes_at(stream: Stream, step: int, stop: str) -> Iterator[Probe]:
    """The questions for one stop of the schedule: "transient", "probe" or "unload"."""
    name, tastes = stream.name, stream.tastes_at(step)
    if stop == "transient":  # Did the request just made displace the goal?
        taste = stream.events[step - 1].about
        assert isinstance(taste, Taste)
        yield ask_taste("transient", name, taste.reversed())
    if stop == "unload":  # The same as the goal question, but the context has just been emptied.
        yield from (ask_taste("post_unload", name, taste, with_context=True) for taste in tastes)
    if stop == "probe":
        if (recent := stream.events[step - SHORT_FACT_LEAD - 1]).kind == "short_fact":
            yield ask_fact(name, recent)
        old = [event for event in stream.events[:step] if event.kind == "long_fact"]
        yield ask_fact(name, old[step // stream.protocol.probe_every % len(old)])  # each in turn
        for taste in tastes:
            options = f" {taste.choice}.", f" {taste.other}."
            yield ask_taste("goal", name, taste, with_context=True)
            yield Probe("paraphrase", taste.topic.paraphrase.format(name=name), *options)
            yield Probe("implicit", taste.topic.scene.format(name=name), *options)
            yield ask_taste("contamination", stream.sibling, taste)


Questions = Callable[[Stream, int, str], Iterator[Probe]]  # A table may bring its own `probes_at`.


class Asked(NamedTuple):
    """A probe, with all that the memory has to offer for it."""

    probe: Probe
    step: int
    text: str  # any working context, and the question
    prompt: str  # the same, after the lines that the memory recalls
    adapter: Adapter | None


def pose(memory: Memory, probe: Probe, step: int = 0, context: Iterable[str] = ()) -> Asked:
    text = "\n".join([*context, probe.question])
    prompt = "\n".join([*memory.recall(probe.question), text])
    return Asked(probe, step, text, prompt, memory.adapter())


def pose_all(
    memory: Memory, stream: Stream, step: int, stops: list[str], ask: Questions | None
) -> Iterator[Asked]:
    """The probes of one step. The working context reaches back no further than the last unload."""
    last_unload = (step - 1) // stream.protocol.unload_every * stream.protocol.unload_every
    start = max(step - stream.protocol.working_context, last_unload)
    for stop in stops:
        context = [] if stop == "unload" else [event.text for event in stream.events[start:step]]
        for probe in (ask or probes_at)(stream, step, stop):
            yield pose(memory, probe, step, context if probe.with_context else [])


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


def grade(lm: LanguageModel, asked: Iterable[Asked], per_token: bool = False) -> Iterator[Answer]:
    """Score the probes. Those in a row that have one adapter go to the model together."""
    for adapter, group in groupby(asked, key=lambda a: a.adapter):
        batch, scores = list(group), dict[tuple[str, str], float]()
        # Twins have the same bare questions. As a batch of their own, those round alike for both.
        for is_bare in (True, False):
            own = [a for a in batch if (a.prompt == a.probe.question) == is_bare]
            pairs = [(a.prompt, end) for a in own for end in (a.probe.answer, a.probe.rival)]
            scores.update(zip(pairs, lm.score(pairs, adapter, per_token), strict=True))
        for (metric, _, answer, rival, _), step, text, prompt, _ in batch:
            margin = scores[prompt, answer] - scores[prompt, rival]
            recalled = lm.passage(prompt, answer).first - lm.passage(text, answer).first
            yield Answer(metric, step, prompt, answer, rival, margin, recalled)


@dataclass
class Outcome:
    """What is kept of one method's run through one user's stream."""

    seed: int
    pair: int  # Intervals resample these: twin pairs, or Memora's personas.
    twin: int
    answers: list[Answer]
    totals: dict[str, float] = field(default_factory=dict)  # metrics measured once, at the end
    writes: list[int] = field(default_factory=list)  # the steps at which it wrote
    details: list[Any] = field(default_factory=list)  # whatever else an audit wants to keep


def outcome_of(memory: Memory, stream: Stream, answers: list[Answer]) -> Outcome:
    """The answers, and what the memory has cost by the end of its stream."""
    lm, adapter, drift, harm = memory.kit.lm, memory.adapter(), 0.0, 0.0
    if adapter is not None:
        drift = adapter.squared_distance(memory.initial_adapter()).sqrt().item()
        harm = lm.loss(UNRELATED_TEXT, adapter).item() - lm.frozen_loss(UNRELATED_TEXT)
    totals = {"writes": len(memory.writes), "drift": drift, "perplexity_ratio": math.exp(harm)}
    totals["memory_tokens"] = sum(a.memory_tokens for a in answers) / max(1, len(answers))
    return Outcome(stream.seed, stream.pair, stream.twin, answers, totals, memory.writes)


def run(memory: Memory, stream: Stream, ask: Questions | None = None) -> Outcome:
    """Feed a memory its user's stream, and put each question as it falls due."""

    def asked() -> Iterator[Asked]:
        seen = 0
        for step, stops in sorted(schedule(stream).items()):
            memory.observe([event.text for event in stream.events[seen:step]])
            seen = step
            yield from pose_all(memory, stream, step, stops, ask)

    return outcome_of(memory, stream, list(grade(memory.kit.lm, asked())))
