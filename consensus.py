"""Consensus: this project's own memory, not the paper's. It writes what the user means.

EVAF trains on events, so it learns their words: "Sam is allergic to peanuts" makes peanuts
likelier. Consensus gets the same events and goals, and also puts nothing into the prompt. But it
has the frozen model read them first, and trains on what they add up to:

    Read.    y = w · h(event, thing)          Wanted or avoided? By whom? Only this once?
    Vote.    votes(person, thing, sign) = Σ ½^(age / half-life), over the events that say so
    Write.   logits − frozen logits ≈ shift · side(prompt) · lean(person)

h is the model's hidden state, and w is fitted to some examples (support/reader.py). A person's lean
is +1 for what they want and for words like it, and −1 for what they avoid. A prompt's side is +1
for "Sam would like", −1 for "Sam refuses", and 0 for "Sam saw a sign for". Every write starts from
the initial adapter, so a stance that has lost the vote leaves no trace.
"""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle

import torch
import torch.nn.functional as F
from torch import Tensor

from evaf import Kit, Memory, Note
from lora import Adapter
from support import english, inside
from support.embedder import Embedder, can_read
from support.packing import Passage
from support.reader import WORD, Stance, reader_of
from support.scoring import finite, kl_divergence
from support.settings import Checked, setting

LEARNING_RATES = {"gpt2": 7e-3, "llama": 6e-3, "mistral": 2e-4}
GOAL_VOTES = 4  # The stated goal is the oldest event, and counts as this many.
RIVALS, REPLACES = 0.5, 0.3  # cosines between things: that compete; that a change of mind swaps
FIRST_TRAINED = 0.6  # Layers from here up know a prompt's side, and keep the backward pass short.

Batch = list[tuple[Passage, str, int]]  # prompts, each with its person and side


@dataclass(frozen=True)
class ConsensusSettings(Checked):
    on_topic: float = setting(0.15, "the cosine to a goal at which an event is read", -1, 1)
    ledger: int = setting(64, "a goal's latest on-topic events, which vote", 1, 1000)
    half_life: float = setting(12.0, "on-topic events after which a vote counts half", least=1)
    sure: float = setting(0.4, "standard errors from 0 at which a reading counts", least=0)
    write_steps: int = setting(32, "gradient steps in a write", least=1)
    shift: float = setting(9.0, "nats by which a write aims to move a thing", least=0)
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
            replaced = others_like(stem(thing), REPLACES) if sign > 0 else []
            votes |= {(stem(thing), -sign): 0} | {(other, 1): 0 for other in replaced}
        votes[stem(thing), sign] += weight

    # An aversion wins a tie. A liking must have had the last word, lead the aversion by a whole
    # vote, and trail no rival by as much.
    last = {stem(stance.thing): stance.sign for stance, _ in ballots}
    for key, (person, thing, _, _) in things.items():
        pro, con = votes[key, 1], votes[key, -1]
        rival = max((votes[other, 1] for other in others_like(key, RIVALS)), default=0)
        if con and con >= pro:
            yield Stance(person, thing, -1)
        elif last[key] > 0 and pro > con + bool(con) and pro + 1 >= rival:
            yield Stance(person, thing, 1)


class Consensus(Memory):
    SIDES: Sequence[tuple[list[str], int]] = (
        (english.WANTS, 1),
        (english.AVOIDS, -1),
        (english.ASIDES, 0),
    )
    RELATED = 200  # tokens that move with a thing

    def __init__(
        self,
        kit: Kit,
        goals: Sequence[str],
        seed: int = 0,
        settings: ConsensusSettings = ConsensusSettings(),
    ) -> None:
        super().__init__(kit, goals, seed)
        self.settings, self.reader = settings, reader_of(kit.lm)
        self.user = next(filter(None, map(self.reader.owner, goals)), "")
        self.events: list[str] = []
        self.notes: list[Note] = []
        self.ledgers: list[list[str]] = [[] for _ in goals]  # each goal's on-topic events
        self.written: set[tuple[str, str, int]] = set()
        self.current: Adapter | None = None

    # 1. Read.

    def swap(self, text: str) -> str:
        """To the reader every user is Sam. So trade the two names, in either direction."""
        names = {self.user or "Max": "Sam", "Sam": self.user or "Max"}
        return WORD.sub(lambda word: names.get(word[0], word[0]), text)

    def observe(self, events: Sequence[str]) -> None:
        # Without the user's name, or two texts would be alike for that alone.
        bare = [WORD.sub(lambda w: w[0] * (w[0] != self.user), t) for t in (*self.goals, *events)]
        vectors, goals = self.kit.embed(bare), len(self.goals)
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
            lesson += [stance for own in ballots.values() for stance in vote(own, self.kit.embed)]
        return lesson

    # 3. Write.

    def adapter(self) -> Adapter | None:
        """A write waits until the adapter is needed, and happens if the vote has changed."""
        lesson = self.lesson()
        if (gist := {(s.person, stem(s.thing), s.sign) for s in lesson}) != self.written:
            self.written, self.current = gist, self.train(lesson) if lesson else None
            self.writes.append(len(self.events))
        return self.current

    def instances(self, thing: str) -> Tensor:
        """For each token, from 0 to 1: how much likelier is it as an instance of this thing?"""
        frames = ("I like {}, such as", "Kinds of {} include")
        prompts = [frame.format(x) for x in (thing, "things") for frame in frames]
        logits = inside.next_logits(self.kit.lm, prompts)
        lift = logits[:2].mean(0) - 0.7 * logits[2:].mean(0)  # At 1, rare junk would come first.
        top = lift.topk(self.RELATED).values
        return ((lift - top[-1]) / (top[len(top) // 20] - top[-1] + 1e-6)).clamp(0, 1)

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
            nearby.append(self.instances(thing))
            named.append(inside.first_token(lm, thing))
            pull, pulls = nearby[-1].clone(), up if sign > 0 else down
            for token in pull.nonzero()[:, 0].tolist():
                word = stem(lm.tokenizer.decode([token]))
                pull[token] = 1 if word == stem(thing) else 0 if word in spared else pull[token]
            pull[named[-1]] = 1
            pulls[person] = pulls[person].maximum(pull)
        weights = 0.6 * F.normalize(torch.stack(nearby).sum(0), p=1, dim=0)
        weights[named] += 0.4 / len(set(named))  # The things' own words count most.
        return {p: up[p] * (up[p] > down[p]) - down[p] for p in up}, weights

    def train(self, lesson: Sequence[Stance]) -> Adapter:
        steps, rate = self.settings.write_steps, self.kit.settings.learning_rate
        rate = LEARNING_RATES[self.kit.lm.config.family] if rate is None else rate
        (leans, weights), student = self.leans(lesson), self.initial_adapter()
        # An adapter's B starts at zero, and stays there in the blocks that the loss never reaches.
        student = student.map(Tensor.requires_grad_)
        optimiser = torch.optim.Adam(student.tensors(), betas=(0.8, 0.95), fused=True)
        for step, batch in zip(range(steps), self.batches(list(leans)), strict=False):
            optimiser.param_groups[0]["lr"] = rate * min(1, 2 * (1 - step / steps))  # cools down
            optimiser.zero_grad()
            self.loss(student, batch, leans, weights).backward()
            optimiser.step()
        return student.map(Tensor.detach)

    def batches(self, people: Sequence[str]) -> Iterator[Batch]:
        """Some anchor text, and then prompts such as "Today, we treat Sam to | a box of"."""
        lm, rng = self.kit.lm, random.Random(self.seed)
        decks = [(cycle(rng.sample(frames, len(frames))), side) for frames, side in self.SIDES]
        strangers = [name for name in english.NAMES if name not in people]
        others = [person for person in people if person != "Sam"]
        while True:
            frames = [(next(deck), side) for _ in range(3) for deck, side in decks]
            # Others get some of the user's frames, so that only the name tells them apart.
            cast = [("Sam", *frame) for frame in frames] + [(rng.choice(strangers), *frames[0])]
            for other in rng.sample(others, min(1, len(others))):
                cast += [(other, *frame) for frame in frames if frame[1]][:4]
            anchor = " ".join(rng.choice(english.ANCHOR_TEXT).split()[:10])
            batch, opening = [(lm.passage("", anchor), "", 0)], rng.choice(english.OPENINGS)
            for person, frame, side in cast:
                is_named = self.user or person != "Sam"
                name = self.swap(person) if is_named else rng.choice(("I", "me", "you"))
                start = f"{opening} {frame[0].lower()}{frame[1:]}" if opening else frame
                tail = f" {rng.choice(english.TAILS)} a"  # The last word is never run.
                batch.append((lm.passage(start.format(name), tail), person, side))
            yield batch

    def loss(
        self, student: Adapter, batch: Batch, leans: dict[str, Tensor], weights: Tensor
    ) -> Tensor:
        """Move the leaning tokens all along each tail, and hold the rest to the frozen model."""
        lm, passages = self.kit.lm, [passage for passage, _, _ in batch]
        first, still = int(FIRST_TRAINED * lm.config.layers), torch.zeros_like(weights)
        frozen, adapted = inside.frozen_and_adapted(lm, passages, student, first)
        rows = [side * leans.get(who, still) for p, who, side in batch for _ in p.tokens[p.first :]]
        target, anchor = self.settings.shift * torch.stack(rows), len(passages[0].tokens) - 1

        moved, used = adapted - frozen, weights.nonzero()[:, 0]  # (places, vocab)
        moved = moved[:, used] - moved.mean(-1, keepdim=True)  # To move all is to move none.
        miss = F.smooth_l1_loss(moved, target[:, used], reduction="none", beta=2) @ weights[used]
        miss = torch.where(target.any(-1), miss, 2 * miss)  # Keeping still matters more.
        kl = kl_divergence((frozen + target).log_softmax(-1), adapted.log_softmax(-1))
        anchored = kl[:anchor].mean() + 0.1 * kl[anchor:].mean()
        return finite(miss[anchor:].mean() + self.settings.kl * anchored)
