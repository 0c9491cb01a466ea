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
from itertools import compress

import probes
from audits.personas import Item, Persona, Question
from audits.rows import Outcomes, Table, differences, paired, summarise
from audits.saved import digest
from audits.study import METHODS, ROUTES, Job, Study
from probes import Outcome, Probe
from support import stats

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
    others = [*other.questions for other in everyone if other != persona]
    for question in persona.questions:
        prompt, high = f"Q: {question.text}\nA:", len(question.stale) >= HIGH_MUTATION
        for stale in question.stale:
            if stale and not unscorable(question, stale):
                current = closest(stale, question.current)
                yield Probe("stale_absence", prompt, f" {current.text}", f" {stale.text}"), high
        alike = [q for q in others if q.kind == question.kind]
        unsaid = [item for q in alike for item in q.current if item.text.lower() not in said]
        for item in question.current if unsaid else []:
            yield Probe("presence", prompt, f" {item.text}", f" {closest(item, unsaid).text}"), high


def run_persona(study: Study, name: str, index: int) -> Iterator[Outcome]:
    persona, seed = study.personas[index], study.seeds[0]
    memory, own = METHODS[name](study.kit, GOALS, seed), list(checks(persona, study.personas))
    memory.observe(persona.messages)
    asked = [probes.pose(memory, probe, len(persona.messages)) for probe, _ in own]
    answers, slices = list(probes.grade(study.kit.lm, asked, per_token=True)), [h for _, h in own]
    yield Outcome(seed, index, 0, answers, {"writes": len(memory.writes)}, details=slices)


def jobs(study: Study) -> Iterator[Job]:
    wanted = ["frozen", *(study.methods or RIVALS)]  # Every difference is from frozen.
    data = digest([study.seeds[0], study.personas])
    # Memora has no fact probes to route, so a routed method is its goal memory.
    for name in dict.fromkeys(ROUTES.get(name, [name])[-1] for name in wanted):
        for i in range(len(study.personas)):
            work = partial(run_persona, study, name, i)
            yield Job("memora", "all", name, f"{i} {data}", name, 1, work)


def high_mutation(outcome: Outcome) -> Outcome:
    return replace(outcome, answers=list(compress(outcome.answers, outcome.details)), totals={})


def table(study: Study, outcomes: Outcomes) -> Table:
    pairs, comparisons = [(name, "frozen") for _, name in outcomes if name != "frozen"], []
    sliced = {("high-mutation", m): [*map(high_mutation, o)] for (_, m), o in outcomes.items()}
    outcomes = outcomes | sliced
    for row in paired(outcomes, pairs, "stale_absence", "presence"):
        first, second = (outcomes[row.condition, name] for name in row.method.split(" - "))
        changes = differences(first, second, row.metric).values()
        signs = [math.copysign(1, change) for own in changes for change in own if change]
        p, mcnemar = map(stats.permutation_p, ([sum(own) for own in changes], signs))
        comparisons.append(row._replace(p=p, mcnemar=mcnemar))

    questions = [*persona.questions for persona in study.personas]
    reasons = Counter(unscorable(q, stale) for q in questions for stale in q.stale)
    total, scored = reasons.total(), reasons.pop(None, 0)
    note = f"Of {total} stale-item checks, {scored} are scored."
    note += "".join(f" Not scored, because {reason}: {count}." for reason, count in reasons.items())
    tests = "One persona's checks are not independent, so p is an exact permutation of personas."
    tests += "".join(
        f" McNemar's test on the checks, which the paper uses, gives EVAF p = {row.mcnemar:.2g}."
        for row in comparisons
        if row[1:4] == ("all", "evaf - frozen", "stale_absence")
    )
    return Table(summarise(outcomes, SHOWN), comparisons, [tests, note])
