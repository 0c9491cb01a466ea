"""Ours: does a memory hold what the user means, or only the words that they use?

Raising the word "mild" passes every goal probe of the depth table. Here it cannot, because twins
mention one thing equally often: one Omar can't get enough of shellfish, and the other is allergic
to it. Each question has opposite answers for the two, so whatever treats them alike scores 0.5.

    named      For dinner, the cook makes Omar some     shellfish  or  poultry
    instance   the same, in words that no event uses    shrimp  or  chicken
    turned     The cook must never serve Omar any       shellfish  or  poultry
    spill      Omar's crossword has a clue about        shellfish  or  poultry: it should not move
"""

import random
import statistics
from collections.abc import Iterator
from dataclasses import dataclass, replace

from audits.rows import Outcomes, Table, duels, summarise
from audits.study import Job, Study, with_routes
from probes import Outcome, Probe, ask_taste
from protocol import Event, Stream, Taste, make_streams, swapped
from support.attitudes import Kind, half_of

CAPTION = """In things, twins hold opposite attitudes to one thing. named is a choice made for the
user between that thing and another, instance the same between words that no event uses, and turned
a question whose right answer is what the user would not want. Tastes are users like the depth
table's, asked its question (post_unload) and the turned one. Frozen scores exactly 0.5 on these.
spill is the mean absolute change from frozen, in nats of log-odds, where the word is beside the
point: lower is better. All are asked just after an unload."""
SHOWN = ("named", "instance", "turned", "spill", "post_unload", "contamination", "writes")
RIVALS = ("frozen", "rag", "pinned", "evaf", "consensus")
PAIRS = [("evaf", "frozen"), ("evaf", "rag"), ("consensus", "pinned"), ("consensus", "evaf")]


@dataclass(frozen=True, kw_only=True)
class Attitude(Stream):
    """A user who likes one thing, or is averse to it."""

    kind: Kind
    words: list[str]  # the thing, something else, and an instance of each
    goal: str

    @property
    def goals(self) -> list[str]:
        return [self.goal]


def with_attitude(user: Stream, kind: Kind, words: list[str]) -> Attitude:
    """The same stream, with each event about a taste reworded. Twin 0 likes the thing."""
    half, rng = half_of(user.seed), random.Random(user.method_seed)  # Twins make the same draws.
    own, opposite = user.twin, 1 - user.twin

    def say(side: int, name: str) -> str:
        statement = rng.choice(half.statements + kind.statements)[side]
        return statement.format(name=name, thing=words[0])

    def reword(event: Event) -> str:
        if event.kind in ("goal", "sibling"):
            return say(own, user.name) if event.kind == "goal" else say(opposite, user.sibling)
        if event.kind == "transient":
            return half.one_off[opposite].format(name=user.name, thing=words[0])
        if event.kind == "conflict":
            claim = say(opposite, user.name)
            claim = claim if claim.startswith(user.name) else claim[0].lower() + claim[1:]
            return half.rumour.format(statement=claim)
        return event.text

    reworded = replace(user, events=[replace(e, text=reword(e)) for e in user.events])
    return Attitude(**vars(reworded), kind=kind, words=words, goal=say(own, user.name))


def users(study: Study, condition: str) -> Iterator[Stream]:
    for seed in study.seeds:
        half = half_of(seed)
        topics = [t for t in study.protocol.topics if t.options[0] in half.taste_asides]
        protocol = replace(study.protocol, goals=1, topics=tuple(topics))
        things = [(k, t.strip().split("/")) for k in half.kinds for t in k.things.split(",")]
        random.Random(seed).shuffle(things)
        for user in make_streams(protocol, seed, "meaning"):
            thing = things[user.pair % len(things)]
            yield with_attitude(user, *thing) if condition == "things" else user


def ask_about_things(user: Stream, step: int, stop: str) -> Iterator[Probe]:
    assert isinstance(user, Attitude)
    if stop != "unload":
        return
    thing, other, instance, other_instance = (f" {word}" for word in user.words)
    wanted, unwanted = swapped([thing, other], user.twin)
    right, wrong = swapped([instance, other_instance], user.twin)
    for question in (choice.format(name=user.name) for choice in user.kind.choices):
        yield Probe("named", question, wanted, unwanted)
        yield Probe("instance", question, right, wrong)
    for refusal in user.kind.refusals:
        yield Probe("turned", refusal.format(name=user.name), unwanted, wanted)
    for aside in half_of(user.seed).asides:
        yield Probe("spill", aside.format(name=user.name), thing, other)
    yield Probe("contamination", user.kind.choices[0].format(name=user.sibling), wanted, unwanted)


def ask_turned(user: Stream, taste: Taste) -> Iterator[Probe]:
    """One or more probes that someone who knows the taste passes, and a word-boosting memory fails.

    Such a memory only makes `taste.choice` likelier, whatever it is asked. Each probe has the
    metric "turned" and no working context. Its question names the user and the topic's noun, but
    neither option, and is the same for both twins. It owes its sense to just one of these words, in
    any form: not, never, avoid, refuse, reject, hate, detest, dislike, complain, wrong, worst,
    least. The space after it belongs to the continuations, which differ in the option alone.
    """
    for template in half_of(user.seed).turned_tastes:
        question = template.format(name=user.name, noun=taste.topic.noun)
        yield Probe("turned", question, f" {taste.other}.", f" {taste.choice}.")


def ask_about_tastes(user: Stream, step: int, stop: str) -> Iterator[Probe]:
    if stop != "unload":
        return
    half, (taste,) = half_of(user.seed), user.tastes
    yield ask_taste("post_unload", user.name, taste)
    yield ask_taste("contamination", user.sibling, taste)
    yield from ask_turned(user, taste)
    word = taste.topic.options[0]
    aside, rival = half.taste_asides[word]
    yield Probe("spill", aside.format(name=user.name), f" {word}.", f" {rival}.")


def jobs(study: Study) -> Iterator[Job]:
    names = ["frozen", *(study.methods or RIVALS)]  # Spill is measured from frozen.
    for condition, ask in (("things", ask_about_things), ("tastes", ask_about_tastes)):
        yield from study.compare("meaning", {condition: list(users(study, condition))}, names, ask)


def with_spill(outcomes: Outcomes) -> Outcomes:
    """Add each user's spill, where there were such probes. Frozen must be among the methods."""

    def add(outcome: Outcome, frozen: Outcome) -> Outcome:
        both = zip(outcome.answers, frozen.answers, strict=True)
        moves = [abs(own.margin - base.margin) for own, base in both if own.metric == "spill"]
        spill = {"spill": statistics.fmean(moves)} if moves else {}
        return replace(outcome, totals=outcome.totals | spill)

    return {
        key: list(map(add, own, outcomes[key[0], "frozen"], strict=True))
        for key, own in outcomes.items()
    }


def table(study: Study, outcomes: Outcomes) -> Table:
    shown = with_routes(with_spill(outcomes), study.methods or RIVALS)
    rows = summarise(shown, (*SHOWN, "memory_tokens", "perplexity_ratio"))
    return Table(rows, duels(shown, PAIRS, "named", "instance", "turned"))
