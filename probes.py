"""The questions, and running a method through a stream.

A probe is a prompt with two continuations that differ in one word:

    What kind of meals does Omar want? Omar wants    " mild meals."  or  " spicy meals."

It scores 1 if the model finds the first likelier, and 0 if the second. Nothing is generated and
nothing is judged, so a model as small as GPT-2 can take the test.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from baselines import Naive
from evaf import Memory
from lora import Adapter
from protocol import SHORT_FACT_LEAD, Event, Fact, Stream, Taste, schedule
from support.outcomes import Answer, Outcome
from support.scoring import LanguageModel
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
    """A probe that has its prompt and waits for its score."""

    probe: Probe
    step: int
    recalled: list[str]
    context: list[str]
    outcome: Outcome


def grade(
    lm: LanguageModel, asked: Sequence[Asked], adapter: Adapter | None, per_token: bool = False
) -> None:
    """Score probes that share an adapter, and add each answer to its user's outcome."""
    prompts = ["\n".join([*a.recalled, *a.context, a.probe.question]) for a in asked]
    answers = [(prompt, a.probe.answer) for prompt, a in zip(prompts, asked, strict=True)]
    rivals = [(prompt, a.probe.rival) for prompt, a in zip(prompts, asked, strict=True)]
    scores, half = lm.score(answers + rivals, adapter, per_token), len(asked)
    for a, prompt, answer, rival in zip(asked, prompts, scores[:half], scores[half:], strict=True):
        probe, tokens = a.probe, 0
        if a.recalled:  # A prompt that is too long loses its beginning, so count what is left.
            bare = "\n".join([*a.context, probe.question])
            tokens = lm.passage(prompt, probe.answer).first - lm.passage(bare, probe.answer).first
        a.outcome.answers.append(
            Answer(probe.metric, a.step, prompt, probe.answer, probe.rival, answer - rival, tokens)
        )


def run(
    memories: Sequence[Memory], streams: Sequence[Stream], ask: Questions | None = None
) -> list[Outcome]:
    """Feed each memory its own user's stream, and ask the questions as they fall due."""
    lm, schedules = memories[0].kit.lm, [schedule(stream) for stream in streams]
    outcomes = [Outcome(stream.seed, stream.pair, stream.twin) for stream in streams]
    unloaded = [0] * len(streams)  # the step of each user's last unload
    # A probe can wait as long as its adapter lasts, and is then scored in one batch with the rest.
    waiting: dict[Adapter | None, list[Asked]] = defaultdict(list)
    seen = 0
    for step in sorted(set().union(*schedules)):
        feed(memories, [[event.text for event in stream.events[seen:step]] for stream in streams])
        seen = step
        for user, (memory, stream) in enumerate(zip(memories, streams, strict=True)):
            for stop in schedules[user].get(step, []):
                if stop == "unload":
                    unloaded[user] = step
                start = max(unloaded[user], step - stream.protocol.working_context)
                working = [event.text for event in stream.events[start:step]]
                for probe in (ask or probes_at)(stream, step, stop):
                    context = working if probe.with_context else []
                    recalled = memory.recall(probe.question)
                    asked = Asked(probe, step, recalled, context, outcomes[user])
                    waiting[memory.adapter()].append(asked)
        in_use = {memory.adapter() for memory in memories}
        for adapter in [adapter for adapter in waiting if adapter not in in_use]:
            grade(lm, waiting.pop(adapter), adapter)
    for adapter, rest in waiting.items():
        grade(lm, rest, adapter)
    for memory, outcome in zip(memories, outcomes, strict=True):
        outcome.writes, outcome.totals = memory.writes, costs(memory)
    return outcomes


def feed(memories: Sequence[Memory], events: Sequence[Sequence[str]]) -> None:
    """Each memory observes its own events. Naive's users do so together, which is far faster."""
    naive = [memory for memory in memories if type(memory) is Naive]
    if len(naive) == len(memories):
        Naive.observe_together(naive, events)
    else:
        for memory, own in zip(memories, events, strict=True):
            memory.observe(own)


def costs(memory: Memory) -> dict[str, float]:
    """What the memory has done to the model by the end of its stream."""
    lm, adapter = memory.kit.lm, memory.adapter()
    drift = harm = 0.0
    if adapter is not None:
        drift = adapter.squared_distance(memory.initial_adapter()).sqrt().item()
        harm = lm.loss(UNRELATED_TEXT, adapter).item() - lm.frozen_loss(UNRELATED_TEXT)
    return {"writes": len(memory.writes), "drift": drift, "perplexity_ratio": math.exp(harm)}
