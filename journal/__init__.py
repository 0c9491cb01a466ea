"""A memory that is kept in a file between runs. remember.py is the command on top of it.

The file holds the inputs and the adapter. To learn more, a method observes all the events again.
"""

import contextlib
import functools
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from consensus import Consensus, ConsensusSettings
from evaf import EVAF, Kit, Note, Settings
from journal import explain, file
from journal.file import Stored
from lora import Adapter
from support import history, machine
from support.embedder import MINILM, Embedder, can_read
from support.errors import UserError
from support.files import locked
from support.hub import identity
from support.logs import MOST_EVENTS
from support.scoring import LanguageModel
from support.settings import chosen, values
from support.weights import fingerprint

MODEL = "smollm2-360m"  # the smallest that reads likes and aversions well
METHODS = ("consensus", "evaf")
DEFAULTS = values(Settings()) | values(ConsensusSettings())


def checked(goals: Sequence[str]) -> list[str]:
    if isinstance(goals, str) or not goals or not all(goal.strip() for goal in goals):
        raise UserError('a memory needs goal sentences: --goal "Sam prefers mild meals."')
    if foreign := [goal for goal in goals if not can_read(goal)]:
        raise UserError(f'the embedder reads English only. Translate the goal "{foreign[0]}".')
    return [goal.strip() for goal in goals]


def located(kept: str, weights: str, given: str | None, flag: str) -> str:
    """Where a memory's model or embedder now lies, once its fingerprint has been checked."""
    if given is None and Path(kept).is_absolute() and not Path(kept).is_dir():
        raise UserError(f"the memory was made with {kept}, which has gone. Say where with {flag}.")
    if weights not in ("", fingerprint(now := given or kept)):
        raise UserError(f"{now} is another model than the memory's. Point {flag} at the original.")
    return identity(now)


class Journal:
    """Make one with `create` or `open`. Nothing reaches the disk until `save`."""

    def __init__(self, stored: Stored, lm: LanguageModel) -> None:
        self.stored, self.lm = stored, lm
        self.known: dict[Path, str] = {}  # each file's checksum when we last read or wrote it

    @classmethod
    def create(
        cls,
        goals: Sequence[str],
        model: str = MODEL,
        method: str = "consensus",
        device: str | None = None,
        dtype: str | None = None,
        embedder: str = MINILM,
        **settings: Any,
    ) -> "Journal":
        """`settings` are those of evaf.Settings and consensus.ConsensusSettings, by name."""
        goals = checked(goals)
        if method not in METHODS:
            raise UserError(f"the method must be {' or '.join(METHODS)}, not {method!r}.")
        if unknown := settings.keys() - DEFAULTS.keys():
            raise UserError(f"there is no setting called {min(unknown)}.")
        settings = values(chosen(Settings, settings)) | values(chosen(ConsensusSettings, settings))
        lm = machine.open_model(model, device, dtype, settings["rank"])
        sources = identity(model), fingerprint(model), identity(embedder), fingerprint(embedder)
        goals = list(dict.fromkeys(map(lm.clip, goals)))
        return cls(Stored(*sources, lm.precision, method, settings, goals), lm)

    @classmethod
    def open(
        cls,
        path: str | Path,
        model: str | None = None,
        device: str | None = None,
        embedder: str | None = None,
    ) -> "Journal":
        """`model` and `embedder` say where those now lie, if they have moved."""
        stored = file.read(Path(path))
        stored.model = located(stored.model, stored.weights, model, "--model")
        if embedder:
            stored.embedder = located("", stored.embedder_weights, embedder, "--embedder")
        lm = machine.open_model(stored.model, device, stored.dtype, stored.settings["rank"])
        book = cls(stored, lm)
        book.known[Path(path).resolve()] = stored.checksum
        if stored.summary is None:
            print(explain.OUT_OF_DATE, file=sys.stderr)
        return book

    @functools.cached_property
    def memory(self) -> EVAF | Consensus:
        """The method, having observed every event. `ask` alone never needs it."""
        stored = self.stored
        place = located(stored.embedder, stored.embedder_weights, None, "--embedder")
        kit = Kit(self.lm, Embedder(place, self.lm.device), chosen(Settings, stored.settings))
        own = functools.partial(Consensus, settings=chosen(ConsensusSettings, stored.settings))
        memory = (EVAF if stored.method == "evaf" else own)(kit, stored.goals)
        memory.observe(stored.events)
        return memory

    def _start_afresh(self) -> None:
        self.stored.summary = None
        vars(self).pop("memory", None)

    def add_goals(self, goals: Sequence[str]) -> None:
        """If any is new, the events are learned again with it."""
        merged = list(dict.fromkeys([*self.stored.goals, *map(self.lm.clip, checked(goals))]))
        if merged != self.stored.goals:
            self.stored.goals = merged
            self._start_afresh()

    def learn(self, events: Sequence[str], is_log: bool | None = None) -> list[Note]:
        """Observe events, each cut to the model's context, and say what became of the new ones.

        Of a log that was learned before, only what is new counts. One event alone is no log.
        """
        if isinstance(events, str):
            raise UserError("learn takes a list of events, not one string.")
        events = [self.lm.clip(event.strip()) for event in events if event.strip()]
        if len(events) > 1 if is_log is None else is_log:
            events = history.unseen(events, self.stored.logs)
        if len(self.stored.events) + len(events) > MOST_EVENTS:
            raise UserError(f"a memory holds at most {MOST_EVENTS:,} events. Start a new one.")
        if not events:
            return []
        self.memory.observe(events)
        self.stored.logs.append([*events])
        self.stored.summary = None
        return self.memory.notes[-len(events) :]

    def forget(self, text: str) -> list[str]:
        """Remove the events that contain these words, and return them. The rest are relearned."""
        if removed := list(filter(history.finder(text), self.stored.events)):
            marks: dict[str | int, int] = {event: history.mark(event) for event in removed}
            self.stored.logs = [[marks.get(e, e) for e in log] for log in self.stored.logs]
            self._start_afresh()
        return removed

    def adapter(self) -> Adapter | None:
        stored = self.stored
        if stored.summary is None:
            stored.adapter, stored.summary = self.memory.adapter(), explain.summary(self.memory)
        return stored.adapter and stored.adapter.map(lambda tensor: tensor.to(self.lm.device))

    def sides(self) -> explain.Sides:
        pinned = "".join(f"{goal}\n" for goal in self.stored.goals)
        return {"frozen": ("", None), "pinned": (pinned, None), "memory": ("", self.adapter())}

    def choose(self, prompt: str, choices: Sequence[str]) -> dict[str, dict[str, float]]:
        """Each choice's log-probability: frozen, with the goals pinned, and with the memory."""
        return explain.score_choices(self.lm, self.sides(), prompt, choices)

    def save(self, path: str | Path, has_lock: bool = False) -> None:
        self.adapter()
        path, place = Path(path), Path(path).resolve()
        with contextlib.nullcontext() if has_lock else locked(path):
            now = file.read(path).checksum if path.exists() else None  # Only a memory is replaced.
            if now and now != self.known.get(place, now):
                raise UserError(f"{path} has changed since it was opened. Open it again.")
            self.known[place] = file.write(path, self.stored)
