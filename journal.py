"""A memory that is kept in a file between runs. remember.py is the command on top of it.

sam = Journal.create(["Sam prefers mild meals."])
sam.learn(["Sam asked for a mild curry."])
sam.save("sam.safetensors")
"""

import dataclasses
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from consensus import Consensus, ConsensusSettings, Entry, Ledger
from evaf import EVAF, Kit, Note, Settings
from lora import Adapter
from support import machine, memory_file
from support.config import read_config
from support.embedder import MINILM, Embedder
from support.errors import UserError
from support.hub import identity
from support.memory_file import Stored
from support.scoring import LanguageModel, load_model
from support.settings import values
from support.weights import fingerprint

# For each method, the attributes that it needs in order to go on where it stopped.
STATE = {
    "consensus": ("writes", "notes", "ledgers", "lesson"),
    "evaf": ("writes", "notes", "warmup", "buffer", "written"),
}


def open_model(model: str, device: str | None, dtype: str | None) -> LanguageModel:
    place = machine.choose_device(device)
    return load_model(
        model, place, machine.choose_dtype(dtype, read_config(model), place, Settings.rank)
    )


def open_stored_model(stored: Stored, model: str | None, device: str | None) -> LanguageModel:
    """The memory's own model. `model` may say where it now lies."""
    if fingerprint(model or stored.model) != stored.weights:
        raise UserError(
            f"the memory was made for {stored.model}, and {model or 'what is there now'} is "
            "another model. Point --model at the original, or start a new memory."
        )
    stored.model = identity(model or stored.model)
    return open_model(stored.model, device, stored.dtype)


def adapter_of(stored: Stored, lm: LanguageModel) -> Adapter | None:
    """The stored adapter on the model's device, with its layers in the model's order."""
    if (found := stored.adapter) is None:
        return None
    a, b = (
        {name: side[name].to(lm.device) for name in lm.net.adapted} for side in (found.a, found.b)
    )
    return Adapter(a, b, found.alpha)


def ledgers_of(stored: Stored) -> list[Ledger]:
    return [
        Ledger(**{**fields, "entries": [Entry(**entry) for entry in fields["entries"]]})
        for fields in stored.state["ledgers"]
    ]


class Journal:
    """Make one with `create` or `open`. Nothing reaches the disk until `save`."""

    def __init__(self, stored: Stored, lm: LanguageModel) -> None:
        self.stored, self.lm, self.embed = stored, lm, Embedder(stored.embedder, lm.device)
        self.memory = self._blank()
        for name, value in stored.state.items():
            setattr(self.memory, name, value)
        self.memory.notes = [Note(*note) for note in stored.state.get("notes", [])]
        if stored.state and isinstance(self.memory, Consensus):
            self.memory.ledgers = ledgers_of(stored)
        if (adapter := adapter_of(stored, lm)) is not None:
            self.memory.current = adapter

    @classmethod
    def create(
        cls,
        goals: Sequence[str],
        model: str = "gpt2",
        method: str = "consensus",
        device: str | None = None,
        dtype: str | None = None,
        embedder: str = MINILM,
        **settings: Any,
    ) -> "Journal":
        """`settings` are those of evaf.Settings and consensus.ConsensusSettings, by name."""
        if isinstance(goals, str) or not goals or not all(goal.strip() for goal in goals):
            raise UserError('a new memory needs goal sentences: --goal "Sam prefers mild meals."')
        if method not in STATE:
            raise UserError(f"the method must be {' or '.join(STATE)}, not {method!r}.")
        defaults = values(Settings()) | values(ConsensusSettings())
        if unknown := settings.keys() - defaults.keys():
            raise UserError(f"there is no setting called {min(unknown)}.")
        lm = open_model(model, device, dtype)
        names = identity(model), fingerprint(model), identity(embedder), lm.precision, method
        goals = list(dict.fromkeys(lm.clip(goal.strip()) for goal in goals))
        return cls(Stored(*names, defaults | settings, goals, [], {}, None), lm)

    @classmethod
    def open(
        cls, path: str | Path, model: str | None = None, device: str | None = None
    ) -> "Journal":
        stored = memory_file.read(Path(path))
        return cls(stored, open_stored_model(stored, model, device))

    def _blank(self) -> EVAF | Consensus:
        def chosen(kind: Any) -> Any:
            return kind(**{name: self.stored.settings[name] for name in values(kind())})

        kit = Kit(self.lm, self.embed, chosen(Settings))
        if self.stored.method == "evaf":
            return EVAF(kit, self.stored.goals)
        return Consensus(kit, self.stored.goals, settings=chosen(ConsensusSettings))

    def learn(self, events: Sequence[str]) -> list[Note]:
        """Observe more events, each cut to the model's context, and say what became of them."""
        if isinstance(events, str):
            raise UserError("learn takes a list of events, not one string.")
        events = [self.lm.clip(event.strip()) for event in events if event.strip()]
        self.memory.observe(events)
        self.stored.events += events
        return self.memory.notes[len(self.memory.notes) - len(events) :]

    def forget(self, text: str) -> list[str]:
        """Remove the events that contain the text, and return them. The rest are learned afresh."""
        removed, kept = split_events(self.stored.events, text)
        if removed:
            self.memory, self.stored.events = self._blank(), []
            self.learn(kept)
        return removed

    def choose(self, prompt: str, choices: Sequence[str]) -> dict[str, dict[str, float]]:
        """Each choice's log-probability, under the frozen model and with the memory."""
        sides = {"frozen": None, "memory": self.memory.adapter()}
        return {side: score_choices(self.lm, a, prompt, choices) for side, a in sides.items()}

    def save(self, path: str | Path) -> None:
        if Path(path).exists():
            memory_file.read(Path(path))  # Only a memory may be replaced: anything else raises.
        state = {name: getattr(self.memory, name) for name in STATE[self.stored.method]}
        state["notes"] = [dataclasses.astuple(note) for note in self.memory.notes]
        if isinstance(self.memory, Consensus):
            state["ledgers"] = [dataclasses.asdict(ledger) for ledger in self.memory.ledgers]
        self.stored.state, self.stored.adapter = state, self.memory.adapter()
        memory_file.write(Path(path), self.stored)


def split_events(events: Sequence[str], text: str) -> tuple[list[str], list[str]]:
    """The events that contain the text, in any case or Unicode form, and the rest."""

    def folded(string: str) -> str:
        return unicodedata.normalize("NFKC", string).casefold().replace("’", "'")

    if not text.strip():
        raise UserError("give the text to forget. An empty one would match every event.")
    wanted = folded(text)
    matching = [event for event in events if wanted in folded(event)]
    return matching, [event for event in events if wanted not in folded(event)]


def score_choices(
    lm: LanguageModel, adapter: Adapter | None, prompt: str, choices: Sequence[str]
) -> dict[str, float]:
    """log p(" " + choice | start token, prompt), for each choice."""
    if not all(choice.strip() for choice in choices):
        raise UserError("a choice is empty. Give each one some text.")
    scores = lm.score([(prompt, " " + choice) for choice in choices], adapter)
    return dict(zip(choices, scores, strict=True))
