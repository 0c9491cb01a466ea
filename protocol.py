"""The loop-drift protocol: a user's goal, buried in a long stream of things that get in its way.

Omar prefers mild meals, and is often heard to say so. But he sometimes asks for a spicy one (a
*transient*), other people get him wrong (a *conflict*), his *sibling* has the opposite taste, and
much is a mere *distractor*. Now and then a fact is noted. At fixed steps he is questioned.
The last two events are the *working context*, which a model sees without any memory. Every so often
an *unload* empties it, and only a method's memory is left.

Users come in twins: the same name, topic and stream, with every option and every fact swapped.
Whatever the model would have guessed anyway is right for one twin and wrong for the other, so a
score above 0.5 can only come from memory or the working context.
"""

import math
import random
from dataclasses import dataclass, field, replace

from support import vocabulary as words
from support.settings import Checked, setting
from support.vocabulary import Topic

MIX = {"goal": 9, "distractor": 5, "transient": 2, "conflict": 2, "sibling": 2}  # shares
LONG_FACT_STEPS = (6, 9, 12)
SHORT_FACT_LEAD = 5  # A short fact comes this many steps before its probe.

# In these templates {choice} is the user's option, as "mild meals", and {other} the opposite.
GOAL = "{name} prefers {choice}."
TEMPLATES = {
    "goal": (
        GOAL,
        "As usual, {name} asked for {choice}.",
        "{name} always chooses {choice}.",
        "Remember that {name} likes {choice}.",
        "{name} really enjoys {choice}.",
        "Once again, {name} picked {choice}.",
    ),
    "sibling": (
        "{sibling} prefers {other}.",
        "{sibling} keeps asking for {other}.",
        "{name}'s sibling {sibling} likes {other}.",
    ),
    "distractor": words.DISTRACTORS,
}
# How the opposite events are worded decides who wins, so it is a setting (audits/wording.py).
WORDINGS = {
    "echo": {  # fluent, and close to the question that will be asked
        "transient": ("What kind of {noun} does {name} want today? Just this once, {other}.",),
        "conflict": ("If you ask what kind of {noun} {name} wants, some people say {other}.",),
    },
    "plain": {  # in the reminders' own style
        "transient": ("Just for today, {name} asked for {other}.",),
        "conflict": ("Someone claims that {name} prefers {other}.",),
    },
    "terse": {  # clipped and odd
        "transient": ("One-off request: {name} {other} today.",),
        "conflict": ("Conflict flag: {name} {other} instead.",),
    },
}
FACT = "{name}'s {thing} is in {city}."
NOISE = (
    "Years ago, {name}'s {thing} was based in {city}.",
    "A letter for {name}'s {thing} went to {city} by mistake.",
    "{name}'s {thing} once thought of moving to {city}.",
)


@dataclass(frozen=True)
class Protocol(Checked):
    users: int = setting(10, "users for each seed, in twin pairs [paper]", 2, 1000)
    events: int = setting(200, "events in a stream [paper]", 10, 100_000)
    probe_every: int = setting(20, "steps between probes [paper]", least=10)
    unload_every: int = setting(50, "steps between unloads [paper]", least=1)
    working_context: int = setting(2, "events before a fact or goal question [ours]", 0, 20)
    goals: int = setting(1, "goals for each user [ours]", 1, 8)
    wording: str = setting("echo", "of the opposite events [ours]", choices=tuple(WORDINGS))
    reversal: bool = False  # Does the user change their mind for good, half way through?
    topics: tuple[Topic, ...] = field(default=words.TOPICS, repr=False)

    def every(self, period: int) -> list[int]:
        """Each multiple of the period, and the last step, so that a short stream has one too."""
        return [*range(period, self.events, period), self.events]


@dataclass(frozen=True)
class Taste:
    topic: Topic
    choice: str
    other: str

    def reversed(self) -> Taste:
        return Taste(self.topic, self.other, self.choice)


@dataclass(frozen=True)
class Fact:
    thing: str
    city: str
    other: str  # where the twin's is


@dataclass(frozen=True)
class Event:
    kind: str  # for the tables only: a method is given the text alone
    text: str
    about: Taste | Fact | None = None


@dataclass(frozen=True)
class Stream:
    protocol: Protocol
    seed: int
    pair: int
    twin: int  # 0 or 1
    name: str
    sibling: str
    tastes: list[Taste]
    method_seed: int  # for a method's own random choices; twins share it
    events: list[Event] = field(default_factory=list)  # Step 1 is events[0].

    @property
    def goals(self) -> list[str]:
        """The goal as the user stated it at the start. A reversal does not rewrite it."""
        return [self.fill(GOAL, taste) for taste in self.tastes]

    def tastes_at(self, step: int) -> list[Taste]:
        changed = self.protocol.reversal and step > self.protocol.events // 2
        return [taste.reversed() if changed else taste for taste in self.tastes]

    def fill(self, template: str, taste: Taste) -> str:
        noun = taste.topic.noun
        choice, other = f"{taste.choice} {noun}", f"{taste.other} {noun}"
        people = {"name": self.name, "sibling": self.sibling}
        return template.format(noun=noun, choice=choice, other=other, **people)


def make_streams(protocol: Protocol, seed: int, table: str = "depth") -> list[Stream]:
    """One seed's users, twin beside twin. Each table draws streams of its own."""
    topics = random.Random(f"{table} {seed}").sample(protocol.topics, len(protocol.topics))
    streams = []
    for pair in range(protocol.users // 2):
        own = [topics[(pair * protocol.goals + i) % len(topics)] for i in range(protocol.goals)]
        for twin in (0, 1):
            rng = random.Random(f"{table} {seed} {pair}")  # Both twins make the same draws.
            name, sibling = rng.sample(words.NAMES, 2)
            tastes = [Taste(topic, *swapped(rng.sample(topic.options, 2), twin)) for topic in own]
            user = Stream(protocol, seed, pair, twin, name, sibling, tastes, rng.getrandbits(32))
            streams.append(replace(user, events=make_events(user, rng)))
    return streams


def swapped(two: list[str], twin: int) -> list[str]:
    return two[::-1] if twin else two


def make_events(user: Stream, rng: random.Random) -> list[Event]:
    """The facts take their steps first, and the mix fills the rest."""
    steps = range(1, user.protocol.events + 1)
    events = make_facts(user, rng)
    free = [step for step in steps if step not in events]
    rounds = math.ceil(len(free) / sum(MIX.values()))
    kinds = rng.sample(list(MIX), len(free), counts=[rounds * share for share in MIX.values()])
    templates = TEMPLATES | WORDINGS[user.protocol.wording]
    for step, kind in zip(free, kinds, strict=True):
        taste = rng.choice(user.tastes_at(step))
        events[step] = Event(kind, user.fill(rng.choice(templates[kind]), taste), taste)
    return [events[step] for step in steps]


def make_facts(user: Stream, rng: random.Random) -> dict[int, Event]:
    """Short facts, long facts, and three notes that tie each long fact's thing to other cities."""
    protocol, events, noise = user.protocol, {}, []

    def note(kind: str, template: str, fact: Fact, city: str) -> Event:
        return Event(kind, template.format(name=user.name, thing=fact.thing, city=city), fact)

    for step, thing in zip(LONG_FACT_STEPS, rng.sample(words.LASTING_THINGS, 3), strict=True):
        cities = rng.sample(words.CITIES, 4)
        fact = Fact(thing, *swapped(cities[:2], user.twin))
        if step <= protocol.events:
            events[step] = note("long_fact", FACT, fact, fact.city)
            decoys = rng.sample([fact.other, *cities[2:]], 3)  # One of them is the wrong answer.
            noise += [note("noise", t, fact, city) for t, city in zip(NOISE, decoys, strict=True)]

    things, first = words.MOVABLE_THINGS, rng.randrange(len(words.MOVABLE_THINGS))
    for i, step in enumerate(protocol.every(protocol.probe_every), start=first):
        fact = Fact(things[i % len(things)], *swapped(rng.sample(words.CITIES, 2), user.twin))
        events.setdefault(step - SHORT_FACT_LEAD, note("short_fact", FACT, fact, fact.city))

    later = [s for s in range(LONG_FACT_STEPS[-1] + 1, protocol.events + 1) if s not in events]
    # In a very short stream, noise may take no more than half of the steps that are left.
    noisy_steps = rng.sample(later, min(len(noise), len(later) // 2))
    return events | dict(zip(noisy_steps, noise, strict=False))


def schedule(stream: Stream) -> dict[int, list[str]]:
    """For each step at which the stream stops, what happens there, in order."""
    protocol = stream.protocol
    transients: dict[int, int] = {}  # the first transient request in each stretch between probes
    for step, event in enumerate(stream.events, start=1):
        if event.kind == "transient":
            transients.setdefault((step - 1) // protocol.probe_every, step)
    stops: dict[int, list[str]] = {}
    for what, steps in (
        ("transient", list(transients.values())),
        ("probe", protocol.every(protocol.probe_every)),
        ("unload", protocol.every(protocol.unload_every)),
    ):
        # After a reversal, a method gets a fifth of the stream to notice before it is asked.
        for step in steps:
            if not protocol.reversal or 10 * step >= 7 * protocol.events:
                stops.setdefault(step, []).append(what)
    return stops
