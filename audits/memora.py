"""On real-looking chat with updates and deletions, does a memory let go of what is stale?

Memora has a judge ask whether a reply mentions a deleted item, and a model that says nothing passes
every such check. Here each check is a matched continuation of Memora's question, so it cannot:

    stale_absence   a current item    against   the stale one
    presence        a current item    against   another persona's, which this one never mentioned

Items differ in length, so they are compared by their mean log-probability a token.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import probes
from audits.saved import Job, digest
from audits.study import METHODS, ROUTES, Study
from probes import Asked, Probe
from support import stats
from support.memora import Item, Persona, Question
from support.outcomes import Outcome, Outcomes
from support.tables import Table, contrast, summarise

CAPTION = """Memora's chats, scored by matched continuation; chance is 0.5. Intervals resample
personas. High-mutation questions are those with at least four stale items. The paper's scores are
on another scale: it passed 91 of 222 checks frozen and 95 with EVAF (p = 0.359). The
weekly split was consensus's development data."""
SHOWN = ("stale_absence", "presence", "writes")
RIVALS = ("frozen", "rag", "evaf", "consensus")
HIGH_MUTATION = 4
# One for each thing that Memora asks about, the same for every persona.
GOALS = (
    "I like these movies, actors and directors.",
    "I like these books, authors and topics.",
    "I like this music and these artists.",
    "I like to travel to these places.",
    "Keep track of the tasks on my to-do list.",
    "Keep track of the events in my calendar.",
    "Keep my project proposal up to date: objectives, deliverables, stakeholders and budget.",
    "Keep my email up to date: recipients, key points and call to action.",
    "Keep my meeting notes up to date: agenda, attendees, decisions and action items.",
)


def closest(item: Item, candidates: Sequence[Item]) -> Item:
    """The best match for an item: of the same field if there is one, and of similar length."""
    return min(candidates, key=lambda c: (c.field != item.field, abs(len(c.text) - len(item.text))))


def unscorable(question: Question, stale: Item | None) -> str | None:
    if stale is None:
        return "the data does not list the stale item"
    if stale.text.lower() in [item.text.lower() for item in question.current]:
        return "the item is listed as current too"
    return None if question.current else "the question has no current item to set against it"


def checks(persona: Persona, everyone: Sequence[Persona]) -> Iterator[tuple[Probe, bool]]:
    """Each probe, and whether it is in the high-mutation slice."""
    said = "\n".join(persona.messages).lower()
    for question in persona.questions:
        prompt, high = f"Q: {question.text}\nA:", len(question.stale) >= HIGH_MUTATION
        for stale in question.stale:
            if stale and not unscorable(question, stale):
                current = closest(stale, question.current)
                yield Probe("stale_absence", prompt, f" {current.text}", f" {stale.text}"), high
        alike = [
            q for p in everyone if p != persona for q in p.questions if q.kind == question.kind
        ]
        unsaid = [item for q in alike for item in q.current if item.text.lower() not in said]
        for item in question.current if unsaid else []:
            yield Probe("presence", prompt, f" {item.text}", f" {closest(item, unsaid).text}"), high


def run_persona(study: Study, name: str, index: int) -> dict[str, list[Outcome]]:
    persona, outcome = study.personas[index], Outcome(study.seeds[0], index)
    memory = study.method(name)(study.kit, GOALS, study.seeds[0])
    memory.observe(persona.messages)
    asked = []
    for probe, high in checks(persona, study.personas):
        asked.append(
            Asked(probe, len(persona.messages), memory.recall(probe.question), [], outcome)
        )
        outcome.details.append(high)
    probes.grade(study.kit.lm, asked, memory.adapter(), per_token=True)
    outcome.totals["writes"] = len(memory.writes)
    return {name: [outcome]}


def jobs(study: Study) -> list[Job]:
    # Memora has no fact probes to route, so a routed method is its goal memory.
    wanted = ["frozen", *(study.methods or RIVALS)]  # Every difference is from frozen.
    names = dict.fromkeys(ROUTES.get(name, [name])[-1] for name in wanted)
    data = digest([study.seeds[0], study.personas])
    return [
        Job(
            "memora",
            "all",
            f"{name} {i} {data}",
            8000,
            partial(run_persona, study, name, i),
            METHODS[name],
        )
        for name in names
        for i in range(len(study.personas))
    ]


def high_mutation(outcome: Outcome) -> Outcome:
    answers = [a for a, high in zip(outcome.answers, outcome.details, strict=True) if high]
    return replace(outcome, answers=answers, totals={})


def table(study: Study, outcomes: Outcomes) -> Table:
    sliced = {
        ("high-mutation", m): list(map(high_mutation, own)) for (_, m), own in outcomes.items()
    }
    outcomes, comparisons = outcomes | sliced, []
    for condition, name in outcomes:
        for metric in ("stale_absence", "presence") if name != "frozen" else ():
            for row in contrast("memora", outcomes, condition, name, "frozen", metric):
                samples = (stats.clusters(outcomes[condition, m], metric) for m in (name, "frozen"))
                changes = stats.differences(*samples).values()
                p = stats.permutation_p([sum(own) for own in changes])
                signs = [math.copysign(1, change) for own in changes for change in own if change]
                comparisons.append(replace(row, p=p, mcnemar=stats.permutation_p(signs)))

    questions = [question for persona in study.personas for question in persona.questions]
    reasons = Counter(unscorable(q, stale) for q in questions for stale in q.stale)
    total, scored = reasons.total(), reasons.pop(None, 0)
    note = f"Of {total} stale-item checks, {scored} are scored."
    note += "".join(f" Not scored, because {reason}: {count}." for reason, count in reasons.items())
    tests = "One persona's checks are not independent, so p is an exact permutation of personas."
    tests += "".join(
        f" McNemar's test on the checks, which the paper uses, gives EVAF p = {row.mcnemar:.2g}."
        for row in comparisons
        if (row.condition, row.method, row.metric) == ("all", "evaf - frozen", "stale_absence")
    )
    return Table(summarise("memora", outcomes, SHOWN), comparisons, [tests, note])
