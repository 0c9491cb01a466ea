"""A memory that is kept in a file between runs. remember.py is the command on top of it.

The file holds the inputs and the adapter. To learn more, a method observes all the events again.
"""

import functools
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from consensus import ConsensusSettings
from evaf import Kit, Note
from journal import file, history
from journal.explain import METHODS, Explained
from lm import MINILM, Embedder, LanguageModel, can_read, load_model
from lm.config import read_config
from lm.lockstep import bytes_per_user
from lm.weights import fingerprint
from lora import Adapter
from support import UserError
from support.files import locked
from support.hub import identity
from support.logs import MOST_EVENTS
from support.settings import given, values

MODEL = "smollm2-360m"  # the smallest that reads likes and aversions well
Sides = dict[str, tuple[str, Adapter | None]]  # text to put before a prompt, and an adapter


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


def score_choices(
    lm: LanguageModel, sides: Sides, prompt: str, choices: Sequence[str]
) -> dict[str, dict[str, float]]:
    """log p(" " + choice | start token, prompt), for each side and choice."""
    if not all(choice.strip() for choice in choices):
        raise UserError("a choice is empty. Give each one some text.")
    found = {}
    for side, (before, adapter) in sides.items():
        pairs = [(before + prompt.rstrip(" "), f" {choice.strip()}") for choice in choices]
        found[side] = dict(zip(choices, lm.score(pairs, adapter), strict=True))
    return found


class Journal:
    """Make one with `create` or `open`. Nothing reaches the disk until `save`."""

    def __init__(self, stored: file.Stored, device: str | None) -> None:
        self.settings = ConsensusSettings(**given(ConsensusSettings, stored.settings))
        room = bytes_per_user(read_config(stored.model), self.settings)
        self.stored, self.lm = stored, load_model(stored.model, device, stored.dtype or None, room)
        stored.dtype = self.lm.precision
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
    ) -> Journal:
        """`settings` are those of evaf.Settings and consensus.ConsensusSettings, by name."""
        goals = checked(goals)
        if method not in METHODS:
            raise UserError(f"the method must be {' or '.join(METHODS)}, not {method!r}.")
        if unknown := settings.keys() - values(ConsensusSettings()).keys():
            raise UserError(f"there is no setting called {min(unknown)}.")
        stored = file.Stored(
            identity(model), "", identity(embedder), "", dtype or "", method, settings
        )
        book = cls(stored, device)
        stored.weights, stored.embedder_weights = fingerprint(model), fingerprint(embedder)
        book.add_goals(goals)
        return book

    @classmethod
    def open(
        cls,
        path: str | Path,
        model: str | None = None,
        device: str | None = None,
        embedder: str | None = None,
    ) -> Journal:
        """`model` and `embedder` say where those now lie, if they have moved."""
        stored = file.read(Path(path))
        stored.model = located(stored.model, stored.weights, model, "--model")
        if embedder:
            stored.embedder = located("", stored.embedder_weights, embedder, "--embedder")
        book = cls(stored, device)
        book.known[Path(path).resolve()] = stored.checksum
        if stored.summary is None:
            print(*file.OUT_OF_DATE, sep="\n", file=sys.stderr)
        return book

    @functools.cached_property
    def memory(self) -> Explained:
        """The method, having observed every event. `ask` alone never needs it."""
        place = located(self.stored.embedder, self.stored.embedder_weights, None, "--embedder")
        kit = Kit(self.lm, Embedder(place, self.lm.device), self.settings)
        memory = METHODS[self.stored.method](kit, self.stored.goals)
        memory.observe(self.stored.events)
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
        source = len(self.stored.logs)
        if len(events) > 1 if is_log is None else is_log:
            events, source = history.unseen(events, self.stored.logs, self.stored.sources)
        if len(self.stored.events) + len(events) > MOST_EVENTS:
            raise UserError(f"a memory holds at most {MOST_EVENTS:,} events. Start a new one.")
        if not events:
            return []
        self.memory.observe(events)
        self.stored.logs.append([*events])
        self.stored.sources.append(source)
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
            stored.adapter, stored.summary = self.memory.adapter(), self.memory.summary()
        return stored.adapter and stored.adapter.map(lambda tensor: tensor.to(self.lm.device))

    def sides(self) -> Sides:
        pinned = "".join(f"{goal}\n" for goal in self.stored.goals)
        return {"frozen": ("", None), "pinned": (pinned, None), "memory": ("", self.adapter())}

    def choose(self, prompt: str, choices: Sequence[str]) -> dict[str, dict[str, float]]:
        """Each choice's log-probability: frozen, with the goals pinned, and with the memory."""
        return score_choices(self.lm, self.sides(), prompt, choices)

    def save(self, path: str | Path) -> None:
        with locked(Path(path)):
            self.write(Path(path))

    def write(self, path: Path) -> None:
        """`save`, for a caller that already holds the file's lock."""
        self.adapter()
        self.stored.settings = values(self.settings)
        now = file.read(path).checksum if path.exists() else None  # Only a memory is replaced.
        if now and now != self.known.get(path.resolve(), now):
            raise UserError(f"{path} has changed since it was opened. Open it again.")
        self.known[path.resolve()] = file.write(path, self.stored)
