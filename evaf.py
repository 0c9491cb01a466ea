"""EVAF: remember a user's goals by writing a few chosen events into the model's weights.

From "Memory Depth, Not Memory Access" (Han, arXiv 2606.26806). An assistant sees a long stream of
events. Retrieval can put an old one back into the prompt, which is *access*. A goal needs *depth*:
it should shape the assistant's choices when nothing about it is in the prompt. So EVAF, which is
given the goal as a sentence, trains a small adapter (lora.py) on the few events that are both

    surprising   the model, as adapted so far, did not expect them: s is high, and
    on topic     their meaning is close to the goal's: v, the "valence", is high.

    event ──> gate ──> buffer ──(when full)──> write: a few gradient steps ──> new adapter
               ^                                                                    │
               └──────────── what has been learned is no longer surprising ─────────┘

That loop is why 200 events cause only a few writes. The whole method is two lines:

    the gate    admit an event if  σ(k_s (s − τ_s)) · σ(k_v (v − τ_v)) > τ_w
    the write   descend  the loss on the buffer and some replayed events + λ ‖θ − θ_initial‖²

σ is the sigmoid, each τ a threshold and each k a slope. Replayed events are from earlier writes.
θ is the adapter: a few small matrices that are added to the model's own, which never change. In the
code it is an `Adapter`, a value that is handed to the model with each text. Below come the
constants, the gate (which events?), the write (how hard?), and the memory that joins them.
"""

import math
import random
import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from lm import Embedder, LanguageModel, can_read
from lora import Adapter
from support.settings import Checked, setting

# 1. The constants. Each is the [paper]'s or, where it gives none, [ours]: see docs/paper.md.
# `setting(default, meaning, least, most)` is a dataclass field that also becomes a flag of the
# commands, and `Checked` refuses a value beyond its limits.

LEARNING_RATES = {"gpt2": 5e-3, "llama": 2e-3, "mistral": 2e-4}  # [paper]


@dataclass(frozen=True)
class Settings(Checked):
    surprise_slope: float = setting(1.0, "k_s: how sharply surprise counts [paper]", least=1e-6)
    valence_slope: float = setting(10.0, "k_v: how sharply valence counts [paper]", least=1e-6)
    valence_threshold: float = setting(0.5, "tau_v: where on topic begins [paper]", -1, 1)
    write_threshold: float = setting(0.5, "tau_w: the gate admits above this [paper]", 0, 1)
    warmup: int = setting(8, "first events, whose median surprise is tau_s [ours]", least=1)
    buffer: int = setting(4, "admitted events that cause a write [paper]", least=1)
    replay: int = setting(4, "events from earlier writes that join a write [paper]", least=0)
    inner_steps: int = setting(5, "gradient steps in a write [paper]", least=1)
    learning_rate: float | None = setting(None, "Adam's rate; by default the family's", least=0)
    anchor: float = setting(1e-3, "lambda: the pull towards the initial adapter [ours]", least=0)
    rank: int = setting(32, "LoRA's rank [paper]", 1, 1024)
    alpha: float = setting(16.0, "LoRA's alpha [paper]", least=0)
    placement: str = setting("c_attn,q_proj,k_proj,v_proj", "the layers that LoRA adapts [ours]")


@dataclass(frozen=True)
class Kit:
    """What every method has to work with. Of the frozen model, these three calls are enough:

    lm.surprise(text, adapter)   the mean negative log-likelihood of a text's tokens
    lm.loss(texts, adapter)      the same over several texts, as a tensor to train on
    lm.score(pairs, adapter)     log p(continuation | prompt), for each pair
    """

    lm: LanguageModel
    embed: Embedder  # texts -> unit vectors, so that a dot product is a cosine
    settings: Settings = Settings()

    @property
    def learning_rate(self) -> float:
        chosen = self.settings.learning_rate
        return LEARNING_RATES[self.lm.config.family] if chosen is None else chosen


# 2. Selection: which events deserve a write?


@dataclass(frozen=True)
class Reading:
    """What a gate is told about an event."""

    step: int  # 1 for the stream's first event
    surprise: float  # s: the mean negative log-likelihood of its tokens
    baseline: float  # τ_s: how surprising this user's events usually are
    valence: float  # v: its highest cosine to any of the goal sentences


Gate = Callable[[Reading, Settings], float]  # More surprise must never lower a gate's score.


def sigmoid(x: float) -> float:
    return (1 + math.tanh(x / 2)) / 2  # This is 1 / (1 + e^−x), in a form that cannot overflow.


def admission(event: Reading, settings: Settings) -> float:
    """g = σ(k_s (s − τ_s)) · σ(k_v (v − τ_v)): high only for what is both news and on topic."""
    is_news = sigmoid(settings.surprise_slope * (event.surprise - event.baseline))
    is_on_topic = sigmoid(settings.valence_slope * (event.valence - settings.valence_threshold))
    return is_news * is_on_topic


# 3. Actuation: how hard does a write push?

# A controller decides when a write ends. It is given the student, which is the adapter in training,
# and the write's texts. It yields once for each step that it wants.
Controller = Callable[[Adapter, Sequence[str]], Iterable[object]]


def fixed(steps: int) -> Controller:
    """The paper's controller: always the same number of steps."""
    return lambda student, texts: range(steps)


def train(
    kit: Kit,
    adapter: Adapter,
    texts: Sequence[str],
    loss: Callable[[Sequence[str], Adapter], Tensor],
    controller: Controller,
) -> Adapter:
    """Lower a loss with a fresh Adam. It returns a trained copy, and leaves `adapter` as it was."""
    student = adapter.map(lambda tensor: tensor.clone().requires_grad_())
    optimiser = torch.optim.Adam(student.tensors(), kit.learning_rate, fused=True)
    for _ in controller(student, texts):
        optimiser.zero_grad()
        loss(texts, student).backward()
        optimiser.step()
    return student.map(Tensor.detach)


def write(
    kit: Kit, adapter: Adapter, initial: Adapter, texts: Sequence[str], controller: Controller
) -> Adapter:
    """One write. From `adapter`, descend  L(θ) = `lm.loss` on the texts + λ ‖θ − θ_initial‖²."""

    def loss(texts: Sequence[str], student: Adapter) -> Tensor:
        return kit.lm.loss(texts, student) + kit.settings.anchor * student.squared_distance(initial)

    return train(kit, adapter, texts, loss, controller)


# 4. The memory.


class Memory:
    """What every method is: it observes one user's events, and later helps to answer a question.

    It can help in two ways: with text for the prompt (`recall`) and with an `adapter`.
    This base class does neither, which makes it the paper's "frozen" baseline.
    """

    def __init__(self, kit: Kit, goals: Sequence[str], seed: int = 0) -> None:
        self.kit, self.goals, self.seed = kit, list(goals), seed
        self.writes: list[int] = []  # the steps at which it wrote

    def observe(self, events: Sequence[str]) -> None:
        """Take in the next events of the stream."""

    def recall(self, question: str) -> list[str]:
        """Lines to put into the prompt."""
        return []

    def adapter(self) -> Adapter | None:
        """The adapter to answer with. Once given out it must not change: make a new one."""
        return None

    def initial_adapter(self) -> Adapter:
        settings = self.kit.settings
        return self.kit.lm.new_adapter(settings.placement, settings.rank, settings.alpha, self.seed)


@dataclass(frozen=True)
class Note:
    """What became of one event."""

    fate: str
    valence: float
    surprise: float | None = None  # None where it was not needed


class EVAF(Memory):
    """The paper's method. An audit passes in another gate or controller."""

    def __init__(
        self,
        kit: Kit,
        goals: Sequence[str],
        seed: int = 0,
        gate: Gate = admission,
        controller: Controller | None = None,
    ) -> None:
        super().__init__(kit, goals, seed)
        self.gate, self.controller = gate, controller or fixed(kit.settings.inner_steps)
        self.initial = self.current = self.initial_adapter()
        self.warmup: list[float] = []  # the first events' surprises
        self.buffer: list[str] = []  # admitted, and waiting for a write
        self.written: list[str] = []  # what replay draws from
        self.notes: list[Note] = []  # one for each event so far

    @property
    def baseline(self) -> float:
        """τ_s: the median surprise of this user's warm-up events."""
        return statistics.median(self.warmup)

    def observe(self, events: Sequence[str]) -> None:
        cosines = self.kit.embed(events) @ self.kit.embed(self.goals).T  # (events, goals)
        for event, valence in zip(events, cosines.max(axis=1).tolist(), strict=True):
            # To the embedder, all texts in another script look alike. None counts as on topic.
            self.notes.append(self.select(event, valence if can_read(event) else 0.0))
            if self.is_due():
                self.consolidate()

    def is_due(self) -> bool:
        return len(self.buffer) == self.kit.settings.buffer

    def select(self, event: str, valence: float) -> Note:
        """Decide an event's fate, and return its note, which `observe` then adds to `notes`.

        "warm-up"     one of the first `settings.warmup`: its surprise joins `self.warmup`
        "off topic"   refused even at infinite surprise, so its surprise is never computed
        "no news"     refused at its own surprise
        "admitted"    it joins the buffer

        Surprise is `lm.surprise` under the current adapter, and the note has it if it was computed.
        `self.gate` is the judge, and admits what it scores above the write threshold.
        """
        lm, settings = self.kit.lm, self.kit.settings
        if len(self.warmup) < settings.warmup:
            self.warmup.append(lm.surprise(event, self.current))
            return Note("warm-up", valence, self.warmup[-1])

        at_best = Reading(len(self.notes) + 1, math.inf, self.baseline, valence)
        if self.gate(at_best, settings) <= settings.write_threshold:
            return Note("off topic", valence)

        surprise = lm.surprise(event, self.current)
        if self.gate(replace(at_best, surprise=surprise), settings) <= settings.write_threshold:
            return Note("no news", valence, surprise)
        self.buffer.append(event)
        return Note("admitted", valence, surprise)

    def consolidate(self) -> None:
        """Go on from the current adapter with a `write` under `self.controller`.

        Its texts are the buffer, and then `settings.replay` of `written` (or all, if fewer), drawn
        at random without replacement. The seed and the writes so far decide the draw.
        Afterwards the buffer moves to the end of `written`, and `writes` gains the latest step.
        """
        rng = random.Random(f"{self.seed} {len(self.writes)}")
        replay = rng.sample(self.written, min(self.kit.settings.replay, len(self.written)))
        texts = self.buffer + replay
        self.current = write(self.kit, self.current, self.initial, texts, self.controller)
        self.written += self.buffer
        self.buffer = []
        self.writes.append(len(self.notes))

    def adapter(self) -> Adapter:
        return self.current
