"""What would it remember from your own log?

    python remember.py learn chat.jsonl --goal "Sam prefers mild meals." --memory sam.safetensors
    python remember.py ask "For dinner Sam would like something" --memory sam.safetensors
    python remember.py show --memory sam.safetensors
    python remember.py forget "spicy" --memory sam.safetensors

The memory file holds every event of the log, as text. Only its owner can read it.
"""

import argparse
import json
import math
import sys
import textwrap
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

import journal
from consensus import ConsensusSettings
from evaf import EVAF, Note, Reading, Settings, admission
from journal import Journal
from support import console, hub, machine, memory_file
from support.console import printable
from support.errors import UserError
from support.logs import MOST_EVENTS, read_log
from support.settings import add_flags, flag, given
from support.tables import markdown

LONGEST_TRACE = 250  # A longer log gets a progress bar instead.
CHUNK = 256  # events between two updates of the bar


def parse(argv: list[str] | None) -> argparse.Namespace:
    parser = console.Parser(description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="{learn,ask,show,forget}")
    sub = {}
    for command in (learn, ask, show, forget):
        sub[command] = commands.add_parser(command.__name__, help=command.__doc__)
        sub[command].set_defaults(command=command)
        sub[command].add_argument(
            "--memory", type=Path, required=command is not ask, metavar="FILE"
        )
    for command in (learn, ask, forget):
        sub[command].add_argument("--model", help="default: the memory's own, or else gpt2")
        sub[command].add_argument("--device", help="cpu, cuda or cuda:N")
    sub[learn].add_argument("log", type=Path, help="text, JSON Lines, or a JSON list of messages")
    sub[learn].add_argument("--goal", action="append", help="a sentence; give it once or more")
    sub[learn].add_argument("--method", choices=journal.STATE, help="default: consensus")
    sub[learn].add_argument("--dtype", choices=machine.DTYPES)
    sub[learn].add_argument("--embedder", metavar="MODEL", help="a copy of all-MiniLM-L6-v2")
    add_flags(sub[learn], ConsensusSettings, "consensus")
    add_flags(sub[learn], Settings, "EVAF")
    sub[ask].add_argument("prompt")
    sub[ask].add_argument("--choices", nargs="+", help="score these instead of generating text")
    sub[ask].add_argument("--json", action="store_true", help="print JSON alone")
    sub[forget].add_argument("text", help="events that contain this, in any case, are removed")
    return parser.parse_args(argv)


def short(text: str, width: int = 100) -> str:
    text = printable(text[: width + 1])
    return text if len(text) <= width else text[: width - 3] + "..."


def learn(args: argparse.Namespace) -> None:
    """Read a log into a new memory, or add it to an existing one."""
    log = read_log(args.log)
    with memory_file.locked(args.memory):
        book = open_or_create(args, len(log))
        events = [book.lm.clip(text) for _, text in log]
        if cut := [line for (line, text), event in zip(log, events, strict=True) if event != text]:
            print(
                f"{len(cut)} event(s) were cut to the model's context, the first at line {cut[0]}."
            )
        if not isinstance(book.memory, EVAF):
            cue = f"after the name {book.memory.user}" if book.memory.user else "on all text"
            print(f"Going by the goals, this memory acts {printable(cue)}.")
        writes = len(book.memory.writes)
        notes = trace(book, events) if len(events) <= LONGEST_TRACE else with_progress(book, events)
        book.save(args.memory)
    fates = ", ".join(
        f"{n} {fate}" for fate, n in Counter(note.fate for note in notes).most_common()
    )
    writes = len(book.memory.writes) - writes
    print(
        f"{len(events)} event(s): {fates}.\n{writes} write(s). Saved {printable(str(args.memory))}."
    )
    if not writes:
        print(f"Nothing was written. {why_not(book, events, notes)}")


def open_or_create(args: argparse.Namespace, new_events: int) -> Journal:
    settings = given(args, Settings) | given(args, ConsensusSettings)
    options = {
        key: value for key in ("method", "dtype", "embedder") if (value := getattr(args, key))
    }
    if not args.memory.exists():
        return Journal.create(
            args.goal, args.model or "gpt2", device=args.device, **options, **settings
        )
    stored = memory_file.read(args.memory)
    if args.embedder:
        options["embedder"] = hub.identity(args.embedder)
    held = stored.settings | {key: getattr(stored, key) for key in options}
    changed = [flag(key) for key, value in (settings | options).items() if value != held[key]]
    if args.goal and {goal.strip() for goal in args.goal} != set(stored.goals):
        changed.append("--goal")
    if changed:
        raise UserError(
            f"{args.memory} has another {changed[0]}. Leave it out, or start a new memory."
        )
    if len(stored.events) + new_events > MOST_EVENTS:
        raise UserError(
            f"{args.memory} would hold more than {MOST_EVENTS:,} events. Start a new one."
        )
    return Journal(stored, journal.open_stored_model(stored, args.model, args.device))


def trace(book: Journal, events: Sequence[str]) -> list[Note]:
    memory, notes = book.memory, []
    # Consensus has no use for surprise. It is shown, under the frozen model, for comparison.
    pairs = [] if isinstance(memory, EVAF) else [("", event) for event in events]
    frozen = book.lm.score(pairs, per_token=True)
    print(" step  surprise  valence  fate            event")
    for i, event in enumerate(events):
        surprise = (
            book.lm.surprise(event, memory.current) if isinstance(memory, EVAF) else -frozen[i]
        )
        notes += book.learn([event])
        step, note = len(memory.notes), notes[-1]
        print(f"{step:5}  {surprise:8.2f}  {note.valence:7.2f}  {note.fate:14}  {short(event, 57)}")
        if memory.writes[-1:] == [step]:
            print(f"{'':26}-> write {len(memory.writes)}")
    return notes


def with_progress(book: Journal, events: Sequence[str]) -> list[Note]:
    notes = []
    with tqdm(total=len(events), unit=" events", ascii=True, mininterval=1) as bar:
        for start in range(0, len(events), CHUNK):
            notes += book.learn(events[start : start + CHUNK])
            bar.update(len(notes) - bar.n)
    return notes


def why_not(book: Journal, events: Sequence[str], notes: Sequence[Note]) -> str:
    """The reason, the nearest miss, and the flag that would change it."""
    memory, settings = book.memory, book.memory.kit.settings
    seen = list(zip(notes, events, strict=True))
    note, event = max(seen, key=lambda pair: (pair[0].fate != "warm-up", pair[0].valence))
    if not isinstance(memory, EVAF):
        if any(note.fate != "off topic" for note in notes):
            reason = (
                "The on-topic events were no news, or were outvoted. Raise --news to write more."
            )
        else:
            reason = f"No event reached a valence of {memory.settings.on_topic}. Lower --on-topic."
    elif note.fate == "warm-up":
        reason = f"The first {settings.warmup} events only set the baseline. Lower --warmup."
    elif memory.buffer:
        note, event = next((pair for pair in seen if pair[1] == memory.buffer[-1]), (note, event))
        reason = (
            f"The buffer holds {len(memory.buffer)} of {settings.buffer} events. Lower --buffer."
        )
    elif scored := [
        (admission(Reading(0, n.surprise, memory.baseline, n.valence), settings), i)
        for i, n in enumerate(notes)
        if n.fate == "no news" and n.surprise is not None
    ]:
        note, event = seen[max(scored)[1]]
        reason = f"The gate's best score was {max(scored)[0]:.2f}. Lower --write-threshold."
    else:
        reason = (
            f"No event passed a valence of {settings.valence_threshold}. Lower --valence-threshold."
        )
    return (
        f"{reason}\nNearest miss, at valence {note.valence:.2f}: {short(event, 65)}\n"
        "A memory keeps its settings, so try the flag with a new --memory file."
    )


def ask(args: argparse.Namespace) -> None:
    """Show the frozen model and the memory side by side."""
    if args.memory:
        stored = memory_file.read(args.memory)
        lm = journal.open_stored_model(stored, args.model, args.device)
        sides = {"frozen": None, "memory": journal.adapter_of(stored, lm)}
    elif args.model:
        lm, sides = journal.open_model(args.model, args.device, None), {"frozen": None}
    else:
        raise UserError("give --memory, or --model for the frozen model alone.")
    if any(lm.clip(text) != text for text in [f"{args.prompt} {c}" for c in args.choices or ["."]]):
        raise UserError(f"the prompt is too long for the model's {lm.config.context} tokens.")
    if not args.choices:
        texts = {side: lm.generate(args.prompt, adapter, 20) for side, adapter in sides.items()}
        lines = [f"{side}: {printable(args.prompt + text)}" for side, text in texts.items()]
        return print(json.dumps(texts) if args.json else "\n".join(lines))
    scores = {
        side: journal.score_choices(lm, a, args.prompt, args.choices) for side, a in sides.items()
    }
    if args.json:
        return print(json.dumps(scores))
    grid = [["choice", *sides]]
    for choice in scores["frozen"]:
        shares = [
            1 / sum(math.exp(min(s - own[choice], 700)) for s in own.values())
            for own in scores.values()
        ]
        grid.append([printable(choice), *(f"{share:.1%}" for share in shares)])
    print(f"{printable(args.prompt)} ...  (probabilities among these choices)\n{markdown(grid)}")


def show(args: argparse.Namespace) -> None:
    """List what a memory holds."""
    stored = memory_file.read(args.memory)
    state = stored.state
    print(f"{stored.method} on {printable(stored.model)}, after {len(state['writes'])} write(s).")
    print(f"The file holds the text of all {len(stored.events)} event(s).")
    sections = {"Goals": stored.goals}
    if stored.method == "evaf":
        sections |= {"Written": state["written"], "Waiting in the buffer": state["buffer"]}
    else:
        for person, leaning in state["lesson"].items():
            ranked = sorted(leaning, key=lambda word: -abs(leaning[word]))
            for name, sign in (("towards", 1), ("away from", -1)):
                words = ", ".join([word for word in ranked if sign * leaning[word] > 0][:24])
                sections[f"{person or 'The user'} leans {name}"] = textwrap.wrap(words, 96)
        for ledger in journal.ledgers_of(stored):
            title = f"{ledger.person or 'The user'}'s ledger for goal {ledger.goal + 1}"
            entries = [entry for entry in ledger.entries if not entry.is_goal]
            sections[title] = ["(outvoted) " * ledger.outvoted(e) + e.text for e in entries]
    for title, lines in sections.items():
        if lines:
            print(f"\n{printable(title)}:", *(f"  {printable(line)}" for line in lines), sep="\n")


def forget(args: argparse.Namespace) -> None:
    """Remove the events that contain a text, and rebuild the memory without them."""
    with memory_file.locked(args.memory):
        stored = memory_file.read(args.memory)
        if removed := journal.split_events(stored.events, args.text)[0]:
            book = Journal(stored, journal.open_stored_model(stored, args.model, args.device))
            book.forget(args.text)
            book.save(args.memory)
    for event in removed:
        print(f"removed: {printable(event)}")
    rebuilt = f"Rebuilt the memory from the {len(stored.events)} event(s) that remain."
    print(rebuilt if removed else "No event contains that text, so nothing was changed.")
    for goal in journal.split_events(stored.goals, args.text)[0]:
        print(
            f"A goal still contains the text, and only a new memory can drop it: {printable(goal)}"
        )


def main(argv: list[str] | None = None) -> int:
    def command() -> None:
        args = parse(argv)
        args.command(args)

    return console.run_command(command)


if __name__ == "__main__":
    sys.exit(main())
