"""Consensus: this project's own memory, not the paper's. It writes what the user means.

EVAF trains on events, so it learns their words: "Sam is allergic to peanuts" makes peanuts
likelier. Consensus gets the same events and goals, and also puts nothing into the prompt. But it
has the frozen model read them first, and trains on what they add up to:

    Read.    y = w · h(event, thing)          Wanted or avoided? By whom? Only this once?
    Vote.    votes(person, thing, sign) = Σ ½^(age / half-life), over the events that say so
    Write.   logits − frozen logits ≈ shift · side(prompt) · lean(person)

h is the model's hidden state, and w is fitted to some examples (lm/reader.py). A person's lean
is +1 for what they want and for words like it, and −1 for what they avoid. A prompt's side is +1
for "Sam would like", −1 for "Sam refuses", and 0 for "Sam saw a sign for" (lm/steering.py).
Every write starts afresh, so a stance that has lost the vote leaves no trace.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from evaf import Kit, Memory, Note, Settings
from lm import Embedder, can_read, steering
from lm.reader import WORD, Stance, reader_of
from lm.scoring import finite, kl_divergence
from lora import Adapter
from support.settings import setting

LEARNING_RATES = {"gpt2": 7e-3, "llama": 6e-3, "mistral": 2e-4}
GOAL_VOTES = 4  # The stated goal is the oldest event, and counts as this many.
STAND_IN = "Saul"  # for a Sam who is not the user
RIVALS, REPLACES = 0.5, 0.3  # cosines between things: that compete; that a change of mind swaps


@dataclass(frozen=True)
class ConsensusSettings(Settings):
    on_topic: float = setting(0.15, "the cosine to a goal at which an event is read", -1, 1)
    ledger: int = setting(64, "a goal's latest on-topic events, which vote", 1, 1000)
    half_life: float = setting(12.0, "on-topic events after which a vote counts half", least=1)
    sure: float = setting(0.4, "standard errors from 0 at which a reading counts", least=0)
    write_steps: int = setting(32, "gradient steps in a write", least=1)
    shift: float = setting(10.0, "nats by which a write aims to move a thing", least=0)
    kl: float = setting(3.0, "the weight of the anchor to the frozen model", least=0)


def stem(thing: str) -> str:
    """A write moves first words, so "Peanuts" and "peanut butter" are one thing to it."""
    return thing.strip().partition(" ")[0].lower().removesuffix("s")


def vote(ballots: Sequence[tuple[Stance, float]], embed: Embedder) -> Iterator[Stance]:
    """What one person wants and avoids, from their stances and weights, oldest first."""
    things = {stem(stance.thing): stance for stance, _ in reversed(ballots)}
    vectors = dict(zip(things, embed([stance.thing for stance in things.values()]), strict=True))
    votes = defaultdict[tuple[str, int], float](float)

    def others_like(key: str, cosine: float) -> list[str]:
        return [k for k in things if k != key and vectors[k] @ vectors[key] > cosine]

    for (_, thing, sign, kind), weight in ballots:
        if kind == "change":  # It ends what it contradicts, and any liking that it replaces.
            votes[stem(thing), -sign] = 0
            for replaced in others_like(stem(thing), REPLACES) if sign > 0 else []:
                votes[replaced, 1] = 0
        votes[stem(thing), sign] += weight

    # An aversion wins a tie. A liking must have had the last word, lead any aversion by a whole
    # vote, and trail no rival by more than one.
    last = {stem(stance.thing): stance.sign for stance, _ in ballots}
    for key, (person, thing, _, _) in things.items():
        pro, con = votes[key, 1], votes[key, -1]
        rival = max((votes[other, 1] for other in others_like(key, RIVALS)), default=0)
        if con and con >= pro:
            yield Stance(person, thing, -1)
        elif last[key] > 0 and pro > (con + 1 if con else 0) and pro + 1 >= rival:
            yield Stance(person, thing, 1)


class Consensus(Memory):
    SIDES: Sequence[int] = (1, -1, 0)  # of the prompts that a write trains on
    RELATED = 200  # tokens that move with a thing

    def __init__(self, kit: Kit, goals: Sequence[str], seed: int = 0) -> None:
        super().__init__(kit, goals, seed)
        self.settings, self.reader = ConsensusSettings(**vars(kit.settings)), reader_of(kit.lm)
        self.user = next(filter(None, map(self.reader.owner, goals)), "")
        self.events: list[str] = []
        self.notes: list[Note] = []
        self.ledgers: list[list[str]] = [[] for _ in goals]  # each goal's on-topic events
        self.written: set[tuple[str, str, int]] = set()
        self.current: Adapter | None = None

    # 1. Read.

    def swap(self, text: str) -> str:
        """To the reader every user is Sam. So anyone else of that name gets another."""
        names = {"Sam": self.user or STAND_IN, self.user: "Sam"}
        return WORD.sub(lambda word: names.get(word[0], word[0]), text)

    def name_of(self, person: str) -> str:
        """Undo the swap. A user whom no goal names has the empty name."""
        return {self.user or STAND_IN: "Sam", "Sam": self.user}.get(person, person)

    def observe(self, events: Sequence[str]) -> None:
        def bare(text: str) -> str:  # Two texts would be alike for the user's name alone.
            return WORD.sub(lambda word: "" if word[0] == self.user else word[0], text)

        vectors, goals = self.kit.embed([*map(bare, [*self.goals, *events])]), len(self.goals)
        for event, cosines in zip(events, vectors[goals:] @ vectors[:goals].T, strict=True):
            if on_topic := cosines.max() >= self.settings.on_topic and can_read(event):
                self.ledgers[cosines.argmax()].append(event)
            self.notes.append(Note("on topic" if on_topic else "off topic", float(cosines.max())))
        self.events += events

    def read(self, event: str) -> list[Stance]:
        return self.reader.read(self.swap(event), self.settings.sure)

    # 2. Vote.

    def voters(self) -> list[list[str]]:
        """For each goal, the goal itself and its latest events. No others are ever read."""
        ledgers = zip(self.goals, self.ledgers, strict=True)
        return [[goal, *ledger[-self.settings.ledger :]] for goal, ledger in ledgers]

    def lesson(self) -> list[Stance]:
        """What each person wants and avoids."""
        lesson: list[Stance] = []
        for voters in self.voters():
            ballots = defaultdict[str, list[tuple[Stance, float]]](list)
            for i, event in enumerate(voters):
                weight = 0.5 ** ((len(voters) - 1 - i) / self.settings.half_life)
                for stance in self.read(event):
                    if stance.kind in ("lasting", "change"):
                        ballots[stance.person].append((stance, weight * (1 if i else GOAL_VOTES)))
                    elif stance.kind == "once" and stance.sign > 0:  # no vote, but the last word
                        ballots[stance.person].append((stance, 0))
            lesson += [*vote(own, self.kit.embed) for own in ballots.values()]
        return lesson

    # 3. Write.

    def adapter(self) -> Adapter | None:
        """A write waits until the adapter is needed, and happens if the vote has changed."""
        lesson = self.lesson()
        if (gist := {(s.person, stem(s.thing), s.sign) for s in lesson}) != self.written:
            self.written, self.current = gist, self.train(lesson) if lesson else None
            self.writes.append(len(self.events))
        return self.current

    def leans(self, lesson: Sequence[Stance]) -> tuple[dict[str, Tensor], Tensor]:
        """Each person's lean, from −1 to 1 for each token, and each token's weight in the loss."""
        lm, said = self.kit.lm, set(map(stem, WORD.findall(" ".join(self.goals + self.events))))
        up = {stance.person: torch.zeros(lm.config.vocab, device=lm.device) for stance in lesson}
        down, named, nearby = dict(up), [], []
        for person, thing, sign, _ in lesson:
            # Association raises no word of the log, which may rule it out where we have not read.
            # Nor does it lower what this person wants.
            wanted = {stem(s.thing) for s in lesson if s.person == person and s.sign > 0}
            spared = said if sign > 0 else wanted
            nearby.append(steering.instances(lm, thing, self.RELATED))
            named.append(steering.first_token(lm, thing))
            pull, pulls = nearby[-1].clone(), up if sign > 0 else down
            for token in pull.nonzero()[:, 0].tolist():
                if (word := stem(lm.tokenizer.decode([token]))) == stem(thing):
                    pull[token] = 1
                elif word in spared:
                    pull[token] = 0
            pull[named[-1]] = 1
            pulls[person] = pulls[person].maximum(pull)
        weights = 0.6 * F.normalize(torch.stack(nearby).sum(0), p=1, dim=0)  # All related tokens
        weights[named] += 0.4 / len(set(named))  # share 0.6, and the things' own words the rest.
        # Where a token is pulled both ways, a tie goes to the aversion.
        return {p: torch.where(up[p] > down[p], up[p], 0) - down[p] for p in up}, weights

    def train(self, lesson: Sequence[Stance]) -> Adapter:
        lm, settings, (leans, weights) = self.kit.lm, self.settings, self.leans(lesson)
        names = {"Sam": [self.user] if self.user else ["I", "me", "you"]}
        names |= {person: [self.name_of(person)] for person in leans if person != "Sam"}
        batches = steering.prompts(lm, names, self.SIDES, self.seed)
        student = steering.primed(lm, self.initial_adapter(), names, batches)
        optimiser = torch.optim.Adam(student.tensors(), betas=(0.8, 0.95), fused=True)
        rate, steps = settings.learning_rate, settings.write_steps
        rate = LEARNING_RATES[lm.config.family] if rate is None else rate
        for step, batch in zip(range(steps), batches, strict=False):
            optimiser.param_groups[0]["lr"] = rate * min(1, 2 * (1 - step / steps))  # cools down
            optimiser.zero_grad()
            self.loss(student, batch, leans, weights).backward()
            optimiser.step()
        return student.map(Tensor.detach)

    def loss(
        self, student: Adapter, batch: steering.Batch, leans: dict[str, Tensor], weights: Tensor
    ) -> Tensor:
        """How far the leaning tokens are from their targets, and the KL anchor on all the rest."""
        frozen, adapted = steering.frozen_and_adapted(self.kit.lm, batch, student)
        rows = [side * leans.get(person, 0 * weights) for person, side in batch.labels]
        target, used = self.settings.shift * torch.stack(rows), weights.nonzero()[:, 0]
        moved = adapted - frozen  # (scored tokens, vocab)
        moved = moved[:, used] - moved.mean(-1, keepdim=True)  # To move all is to move none.
        miss = F.smooth_l1_loss(moved, target[:, used], reduction="none", beta=2) @ weights[used]
        miss = torch.where(target.any(-1), miss, 2 * miss)  # Keeping still matters more.
        # Ordinary text comes first. After it are the prompts, which are held far more loosely.
        kl, n = kl_divergence(frozen + target, adapted), batch.anchors
        return finite(miss[n:].mean() + self.settings.kl * (kl[:n].mean() + 0.1 * kl[n:].mean()))
