"""Consensus: this project's own memory, not the paper's. It writes what recent events agree on.

EVAF's gate sees that an event is on topic, but not which side it takes, so it writes whichever side
is worded more oddly. Its writes harm unrelated text, and nothing is ever unwritten. Consensus gets
the same events and goal sentences, also puts nothing into the prompt, and works in three steps:

    Read.    Whom is an event about, which goal, and which words does it affirm or deny?
    Vote.    A short ledger for each person and goal holds the latest events. The words that most
             of them share are the stance. The words that the rest use instead are its rivals.
    Write.   When the vote says something new, train an adapter to lean towards the stance and
             away from its rivals wherever that person is named, and to change nothing else.

Every write starts from the initial adapter, so a stance that has lost the vote leaves no trace.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
import torch.nn.functional as F
from torch import Tensor

from evaf import Kit, Memory, Note
from lora import Adapter
from support import english
from support.packing import Pack
from support.scoring import finite, kl_divergence
from support.settings import Checked, setting

LEARNING_RATES = {"gpt2": 2e-3, "llama": 3e-3, "mistral": 2e-4}
GOAL_VOTES = 4  # The stated goal opens the ledger with this many votes, until events push it out.
QUORUM = 3  # the fewest votes that make a stance
OTHER_PEOPLE = 3  # who have a ledger on a goal, beside the user
FIRM = 0.5  # A leaning beyond this is a stance or a rival, and no passing mention.
SHARED = 0.3  # what a word loses when it is in two people's stances
MINOR_WEIGHT = 0.08  # in the loss, of a word that only an event or two mention
SLACK = 0.05  # the anchor's strength where a name stands, as a share of its strength elsewhere

Vote = tuple[str, int]  # a word, and +1 if it is affirmed or −1 if it is denied
Leaning = dict[str, float]  # word -> from −1 (away from it) to +1 (towards it)
Target = tuple[list[int], Tensor]  # the same, as tokens and a tensor


@dataclass(frozen=True)
class ConsensusSettings(Checked):
    on_topic: float = setting(0.4, "the cosine to a goal at which an event counts", -1, 1)
    ledger: int = setting(18, "a person's latest events that vote on a goal", QUORUM, 1000)
    majority: float = setting(0.6, "above this share of a ledger, a word joins the stance", 0.5, 1)
    news: float = setting(0.7, "below this cosine to all that is written, an event is new", -1, 1)
    write_steps: int = setting(20, "gradient steps in a write, before more for many words", least=1)
    shift: float = setting(4.0, "nats by which a write moves a word of the stance", least=0)
    kl: float = setting(6.0, "the weight of the anchor to the frozen model", least=0)


@dataclass
class Entry:
    text: str
    words: dict[str, int]  # +1 for a word that it affirms, −1 for one that it denies
    is_goal: bool = False
    is_news: bool = True  # If not, it only adds its vote to what was said before.


@dataclass
class Ledger:
    """The latest events about one person and one goal, and what they agree on.

    Twelve times "mild meals" and four times "spicy meals" give the stance {mild, meals} and the
    rivals [spicy]. The four are outvoted.
    """

    goal: int
    person: str  # empty for a user who has no name
    entries: list[Entry] = field(default_factory=list)
    stance: dict[str, int] = field(default_factory=dict)
    rivals: list[str] = field(default_factory=list)
    written: Leaning = field(default_factory=dict)  # what the adapter holds of this ledger
    written_texts: list[str] = field(default_factory=list)

    def add(self, entry: Entry, size: int, majority: float) -> None:
        self.entries = [*self.entries, entry][-size:]
        votes = Counter(vote for e in self.entries for vote in e.words.items())
        # A goal may only name its topic, so its words need an event to second them.
        seconded = {vote for e in self.entries if not e.is_goal for vote in e.words.items()}
        # A word joins above 60% and leaves below 40%. Without the gap, noise would flip it.
        needs = defaultdict(lambda: majority, dict.fromkeys(self.stance.items(), 1 - majority))
        won = [v for v, n in votes.items() if n >= QUORUM and n / len(self.entries) > needs[v]]
        self.stance = dict(vote for vote in won if vote in seconded)
        self.rivals = [w for v in self.stance.items() for w in self.rivals_of(v, votes, majority)]

    def rivals_of(self, vote: Vote, votes: Counter[Vote], majority: float) -> list[str]:
        """What most of the events without this word say instead, and few of those with it."""
        dissent = [e for e in self.entries if vote not in e.words.items()]
        said = Counter(word for e in dissent for word, sign in e.words.items() if sign > 0)
        common = {
            word: n
            for word, n in said.items()
            if word not in self.stance and n > majority * max(len(dissent), votes[word, 1])
        }
        return [word for word, n in common.items() if n == max(common.values())]

    def retract(self, words: dict[str, int]) -> bool:
        """Turn round the words that an event denies, except the stance. Was any written?"""
        denied = {word for word, sign in words.items() if sign < 0} - self.stance.keys()
        hits = [
            (e, w) for e in self.entries if not e.is_goal for w in denied if e.words.get(w) == 1
        ]
        for entry, word in hits:
            entry.words[word] = -1
        return any(self.written.get(word, 0) > 0 for _, word in hits)

    def has_turned(self) -> bool:
        """Does the adapter lack a word of the stance, or lean towards a rival?"""
        lacks = any(sign * self.written.get(word, 0) < FIRM for word, sign in self.stance.items())
        return lacks or any(self.written.get(word, 0) > 0 for word in self.rivals)

    def outvoted(self, entry: Entry) -> bool:
        departs = not self.stance.items() <= entry.words.items()
        return departs and any(word in entry.words for word in self.rivals)

    def kept(self) -> list[Entry]:
        return [entry for entry in self.entries if not self.outvoted(entry)]

    def leaning(self) -> Leaning:
        """The stance and its rivals in full, and the words of any news by their share."""
        kept, shares = self.kept(), defaultdict[str, float](float)
        for word, sign in (vote for entry in kept for vote in entry.words.items()):
            shares[word] += sign / len(kept)
        news = {word: shares[word] for entry in kept if entry.is_news for word in entry.words}
        return {**news, **dict.fromkeys(self.rivals, -1), **self.stance}


class Consensus(Memory):
    def __init__(
        self,
        kit: Kit,
        goals: Sequence[str],
        seed: int = 0,
        settings: ConsensusSettings = ConsensusSettings(),
    ) -> None:
        super().__init__(kit, goals, seed)
        self.settings = settings
        self.user = english.user_of(goals, kit.embed)
        self.topics = [english.without(goal, [self.user]) for goal in goals]
        self.ledgers = [
            Ledger(i, self.user, [Entry(goal, english.signed_words(topic), True)] * GOAL_VOTES)
            for i, (goal, topic) in enumerate(zip(goals, self.topics, strict=True))
        ]
        self.lesson: dict[str, Leaning] = {}  # by person, as of the last write
        self.current: Adapter | None = None  # trained on the lesson when it is first asked for
        self.notes: list[Note] = []

    # Read.

    def observe(self, events: Sequence[str]) -> None:
        names = {self.user, *english.names_in(" ".join(events), self.kit.embed)}
        people = [self.about(event, names) for event in events]
        bare = [english.without(e, [self.user, p]) for e, p in zip(events, people, strict=True)]
        cosines = self.kit.embed(bare) @ self.kit.embed(self.topics).T  # (events, goals)
        for event, person, text, row in zip(events, people, bare, cosines, strict=True):
            # A denial names what it withdraws more often than the topic, so it needs half as much.
            needed = self.settings.on_topic / (2 if english.DENIAL.search(text) else 1)
            fate = "off topic"
            if row.max() >= needed:
                entry = Entry(event, english.signed_words(text))
                fate = self.vote(entry, self.ledger_of(int(row.argmax()), person))
            self.notes.append(Note(fate, float(row.max())))

    def about(self, event: str, names: set[str]) -> str:
        return english.subject(event, names) or self.user

    def ledger_of(self, goal: int, person: str) -> Ledger:
        ledgers = {ledger.person: ledger for ledger in self.ledgers if ledger.goal == goal}
        if person not in ledgers:
            others = [ledger for ledger in ledgers.values() if ledger.person != self.user]
            if len(others) == OTHER_PEOPLE:
                self.ledgers.remove(min(others, key=lambda other: len(other.entries)))
            ledgers[person] = Ledger(goal, person)
            self.ledgers.append(ledgers[person])
        return ledgers[person]

    # Vote.

    def vote(self, entry: Entry, ledger: Ledger) -> str:
        """Enter an event in its ledger, write if it has changed anything, and say which."""
        settings, embed = self.settings, self.kit.embed
        own = [other for other in self.ledgers if other.person == ledger.person]
        # Each ledger must hear of a denial, and any() would stop at the first that had written it.
        retracts = sum(other.retract(entry.words) for other in own) > 0
        ledger.add(entry, settings.ledger, settings.majority)
        cosines = embed(ledger.written_texts) @ embed([entry.text])[0]
        entry.is_news = retracts or bool((cosines < settings.news).all())
        if retracts:
            fate = "retracts"
        elif not ledger.written:
            fate = "is the first"
        elif ledger.has_turned():
            fate = "turns the vote"
        elif ledger.outvoted(entry):
            return "outvoted"
        elif not entry.is_news:
            return "no news"
        else:
            fate = "is news"
        self.write()
        return fate

    # Write.

    def write(self) -> None:
        """Fix the lesson. Training can wait: a later write would start afresh in any case."""
        self.lesson, self.current = {}, None
        for ledger in self.ledgers:
            ledger.written = ledger.leaning()
            ledger.written_texts = [entry.text for entry in ledger.kept() if not entry.is_goal]
        for ledger in self.ledgers:
            own = dict(ledger.written)
            # Lean away from the words of someone else's stance. One that both hold only weakens.
            others = [o for o in self.ledgers if o.goal == ledger.goal and o is not ledger]
            for word in dict.fromkeys(w for o in others for w, v in o.written.items() if v > FIRM):
                own[word] = own.get(word, 0) - (SHARED if own.get(word, 0) > FIRM else 1)
            lean = self.lesson.setdefault(ledger.person, {})
            lean |= {word: lean.get(word, 0) + value for word, value in own.items()}
        self.writes.append(len(self.notes) + 1)

    def adapter(self) -> Adapter | None:
        if self.current is None and self.lesson:
            self.current = self.train()
        return self.current

    def train(self) -> Adapter:
        rng, rate = random.Random(self.seed), self.kit.settings.learning_rate
        rate = LEARNING_RATES[self.kit.lm.config.family] if rate is None else rate
        targets = {person: self.target(lean) for person, lean in self.lesson.items()}
        others = [person for person in targets if person != self.user]
        # A chat can leave hundreds of words to learn. Each ten get one more step, up to a limit.
        steps = self.settings.write_steps + min(len(self.lesson[self.user]) // 10, 32)
        student = self.initial_adapter().map(Tensor.requires_grad_)
        # Two people pull the same weights opposite ways, and momentum would swing between them.
        optimiser = torch.optim.Adam(student.tensors(), betas=(0.0, 0.9), fused=True)
        for step in range(steps):
            optimiser.param_groups[0]["lr"] = rate * min(1, 2 * (1 - step / steps))  # cools down
            people = [self.user, *rng.sample(others, min(1, len(others)))]
            optimiser.zero_grad()
            self.loss(student, {person: targets[person] for person in people}, rng).backward()
            optimiser.step()
        return student.map(Tensor.detach)

    def target(self, leaning: Leaning) -> Target:
        """A leaning as the model sees it: each word's first token, and how far to lean."""
        lm, by_token = self.kit.lm, defaultdict[int, float](float)
        for word, value in leaning.items():
            passage = lm.passage("a", " " + word)
            by_token[passage.tokens[passage.first]] += value
        return list(by_token), torch.tensor([*by_token.values()], device=lm.device).clamp(-1, 1)

    def carrier(self, rng: random.Random) -> tuple[list[str], list[str]]:
        """Any words at all to stand before and after a name, so that the name alone is the cue."""
        words = rng.choice(english.ANCHOR_TEXT).split()
        start = rng.randrange(len(words) - 7)
        middle = start + rng.randint(0, 2)
        return words[start:middle], words[middle : middle + 5]

    def loss(self, student: Adapter, targets: dict[str, Target], rng: random.Random) -> Tensor:
        """After a name, move that person's words. Everywhere, stay close to the frozen model."""
        lm, pack = self.kit.lm, Pack()  # A pack runs several texts in one pass of the model.
        pack.add(lm.passage("", rng.choice(english.ANCHOR_TEXT)))
        anchor_end, after_name = len(pack.tokens), defaultdict[str, list[int]](list)
        for before, after in (self.carrier(rng), self.carrier(rng)):
            for person in targets:  # Everyone gets the same carrier, so only the name differs.
                passage = lm.passage(" ".join([*before, person]).strip(), " " + " ".join(after))
                pack.add(passage)
                after_name[person] += pack.paths[-1][passage.first - 1 :]
        frozen, adapted = lm.predict_frozen(pack), lm.predict(pack, student)  # (places, vocab)

        kl = kl_divergence(frozen, adapted)
        loss = self.settings.kl * (kl[:anchor_end].mean() + SLACK * kl[anchor_end:].mean())
        for person, (tokens, lean) in targets.items():
            moved = (adapted[:, tokens] - frozen[:, tokens])[after_name[person]]  # (places, words)
            has_no_rival = (lean > -FIRM).all()  # Then the stance must open the whole gap alone.
            wanted = self.settings.shift * (1 + lean.relu() * has_no_rival)
            shortfall = F.softplus(wanted - lean.sign() * moved)
            # The fourth power gives most of the weight to the few words that decide the stance.
            weights = F.normalize(lean**4, p=1, dim=0) + MINOR_WEIGHT * (lean.abs() > 1e-6)
            loss = loss + (shortfall @ weights).mean()
        return finite(loss)
