"""What would it remember from your own log?

    python remember.py learn chat.jsonl --goal "Sam prefers mild meals." --memory sam.safetensors
    python remember.py ask "For dinner Sam would like something" --memory sam.safetensors
    python remember.py show --memory sam.safetensors
    python remember.py forget "spicy" --memory sam.safetensors

The memory file holds every event of the log, as text. Only its owner can read it.
"""

import argparse
import json
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import torch
from tqdm import tqdm

import explain
import journal
from consensus import ConsensusSettings
from evaf import EVAF, Note, Settings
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


def learn(args: argparse.Namespace) -> None:
    """Read a log into a new memory, or add it to an existing one."""
    log = read_log(args.log)
    with memory_file.locked(args.memory):
        book = open_or_create(args, len(log))
        events = [book.lm.clip(text) for _, text in log]
        if cut := [line for (line, text), event in zip(log, events, strict=True) if event != text]:
            print(f"{len(cut)} event(s) were cut to the model's context, first at line {cut[0]}.")
        if not isinstance(book.memory, EVAF):
            cue = f"after the name {book.memory.user}" if book.memory.user else "on all text"
            print(f"Going by the goals, this memory acts {printable(cue)}.")
        before, is_long = len(book.memory.writes), len(events) > LONGEST_TRACE
        notes = (learn_with_progress if is_long else explain.learn_with_trace)(book, events)
        book.save(args.memory)
    fates, writes = Counter(note.fate for note in notes), len(book.memory.writes) - before
    print(f"{len(events)} event(s):", ", ".join(f"{n} {fate}" for fate, n in fates.most_common()))
    print(f"{writes} write(s). Saved {printable(str(args.memory))}.")
    if not writes:
        print(f"Nothing was written. {explain.why_not(book.memory, events, notes)}")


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


def learn_with_progress(book: Journal, events: Sequence[str]) -> list[Note]:
    notes = []
    with tqdm(total=len(events), unit=" events", ascii=True, mininterval=1) as bar:
        for start in range(0, len(events), CHUNK):
            notes += book.learn(events[start : start + CHUNK])
            bar.update(len(notes) - bar.n)
    return notes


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
    shares = torch.tensor([[*own.values()] for own in scores.values()]).softmax(-1)
    for choice, row in zip(scores["frozen"], shares.T.tolist(), strict=True):
        grid.append([printable(choice), *(f"{share:.1%}" for share in row)])
    print(f"{printable(args.prompt)} ...  (probabilities among these choices)\n{markdown(grid)}")


def show(args: argparse.Namespace) -> None:
    """List what a memory holds."""
    stored = memory_file.read(args.memory)
    writes = len(stored.state["writes"])
    print(f"{stored.method} on {printable(stored.model)}, after {writes} write(s).")
    print(f"The file holds the text of all {len(stored.events)} event(s).")
    for title, lines in explain.contents(stored).items():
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
