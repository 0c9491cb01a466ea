"""What would it remember from your own log?

    python remember.py learn chat.jsonl --goal "Sam prefers mild meals." --memory sam.safetensors
    python remember.py ask "For dinner Sam would like something" --memory sam.safetensors
    python remember.py show --memory sam.safetensors
    python remember.py forget "spicy" --memory sam.safetensors
    python remember.py export sam-adapter --memory sam.safetensors

The memory file holds every event of the log, as text. Only its owner can read it.
"""

import argparse
import json
import sys
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import torch

import journal
from consensus import ConsensusSettings
from journal import Journal, explain, file, history
from journal.export import export as write_peft
from lm import device, load_model
from support import UserError, console
from support.console import printable
from support.files import locked
from support.logs import load_log
from support.settings import add_flags, flag, given
from support.tables import markdown

LONGEST_TRACE = 250  # events


def parse(argv: list[str] | None) -> argparse.Namespace:
    parser = console.Parser(description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="{learn,ask,show,forget,export}")
    sub = {}
    for command in (learn, ask, show, forget, export):
        sub[command] = own = commands.add_parser(command.__name__, help=command.__doc__)
        own.set_defaults(command=command)
        own.add_argument("--memory", type=Path, required=command is not ask, metavar="FILE")
        if command is not show:
            own.add_argument("--model", help=f"default: the memory's own, or else {journal.MODEL}")
            own.add_argument("--embedder", metavar="MODEL", help="a copy of all-MiniLM-L6-v2")
            own.add_argument("--device", help="cpu, cuda, cuda:N or mps")
    sub[learn].add_argument("log", type=Path, help="text, a transcript, CSV or a chat export")
    sub[learn].add_argument("--goal", action="append", help="a sentence; give it once or more")
    sub[learn].add_argument("--speaker", metavar="NAME", help="who in the log is the user")
    sub[learn].add_argument("--method", choices=explain.METHODS, help="default: consensus")
    sub[learn].add_argument("--dtype", choices=device.DTYPES)
    add_flags(sub[learn], ConsensusSettings, "EVAF, and then consensus")
    sub[ask].add_argument("prompt")
    sub[ask].add_argument("--choices", nargs="+", help="score these instead of generating text")
    sub[ask].add_argument("--json", action="store_true", help="print JSON alone")
    sub[forget].add_argument("text", help="events that contain these whole words are removed")
    sub[forget].add_argument("--dry-run", action="store_true", help="only list what would go")
    sub[export].add_argument("folder", type=Path, metavar="DIR")
    return parser.parse_args(argv)


def open_memory(args: argparse.Namespace) -> Journal:
    return Journal.open(args.memory, args.model, args.device, args.embedder)


def say(lines: Iterable[str]) -> None:
    print(*map(printable, lines), sep="\n")


def learn(args: argparse.Namespace) -> None:
    """Read a log into a new memory, or add what is new in it to an existing one."""
    options = given(ConsensusSettings, vars(args))
    options |= {key: value for key in ("method", "dtype") if (value := getattr(args, key))}
    with locked(args.memory):
        stored = file.read(args.memory) if args.memory.exists() else None
        goals = journal.checked([*(stored.goals if stored else []), *(args.goal or [])])
        log = load_log(args.log, args.speaker, goals)
        say([log.report])
        if stored is None:
            models = {key: value for key in ("model", "embedder") if (value := getattr(args, key))}
            book = Journal.create(goals, device=args.device, **models | options)
        else:
            held = options | stored.settings | vars(stored)
            for key in (key for key, value in options.items() if value != held[key]):
                advice = "Leave it out, or start a new memory."
                raise UserError(f"{args.memory} has another {flag(key)}. {advice}")
            book = open_memory(args)
            # The file may lack a setting that a flag gives.
            book.settings = ConsensusSettings(**given(ConsensusSettings, held))
            book.add_goals(goals)
        if cut := [line for line, text in log.events if book.lm.clip(text) != text]:
            print(f"{len(cut)} event(s) were cut to the model's context, first at line {cut[0]}.")
        notes = book.learn([text for _, text in log.events], is_log=True)
        events = book.stored.events[-len(notes) :] if notes else []
        if 0 < len(events) <= LONGEST_TRACE:
            say(explain.trace(book.memory, events))
        book.write(args.memory)
    fates = "".join(f", {n} {fate}" for fate, n in Counter(n.fate for n in notes).most_common())
    print(f"{len(notes)} new event(s){fates}. {len(log.events) - len(notes)} were learned before.")
    say([*(book.stored.summary or []), f"Saved {args.memory}."])
    if notes and not book.memory.writes:
        say(explain.nothing_written(book.memory, events))


def ask(args: argparse.Namespace) -> None:
    """Show side by side the frozen model, the same with the goals in its prompt, and the memory."""
    prompt = args.prompt.rstrip(" ")
    if args.memory:
        book = open_memory(args)
        lm, sides = book.lm, book.sides()
    elif args.model:
        lm, sides = load_model(args.model, args.device), {"frozen": ("", None)}
    else:
        raise UserError("give --memory, or --model for the frozen model alone.")
    if any(lm.clip(text) != text for text in [f"{prompt} {c}" for c in args.choices or ["."]]):
        raise UserError(f"the prompt is too long for the model's {lm.config.context} tokens.")
    if not args.choices:
        texts = {side: lm.generate(before + prompt, a, 20) for side, (before, a) in sides.items()}
        lines = [f"{side}: {prompt}{text}" for side, text in texts.items()]
        return print(json.dumps(texts)) if args.json else say(lines)
    scores = journal.score_choices(lm, sides, prompt, args.choices)
    if args.json:
        return print(json.dumps(scores))
    grid = [["choice", *sides]]
    shares = torch.tensor([[*own.values()] for own in scores.values()]).softmax(-1)
    for choice, row in zip(scores["frozen"], shares.T.tolist(), strict=True):
        grid.append([printable(choice), *(f"{share:.1%}" for share in row)])
    print(f"{printable(prompt)} ...  (probabilities among these choices)\n{markdown(grid)}")


def show(args: argparse.Namespace) -> None:
    """Say what a memory holds."""
    stored = file.read(args.memory)
    held = file.OUT_OF_DATE if stored.summary is None else stored.summary or ["Nothing is written."]
    title = f"{stored.method} on {stored.model}, with the text of {len(stored.events)} event(s)."
    say([title, *(f"Goal: {goal}" for goal in stored.goals), *held])


def forget(args: argparse.Namespace) -> None:
    """Remove the events that contain some words, and rebuild the memory without them."""
    matches = history.finder(args.text)
    with locked(args.memory):
        stored = file.read(args.memory)
        if (removed := list(filter(matches, stored.events))) and not args.dry_run:
            book = open_memory(args)
            book.forget(args.text)
            book.write(args.memory)
    lines = [f"{'would remove' if args.dry_run else 'removed'}: {event}" for event in removed]
    if not removed:
        lines.append("No event contains those whole words, so nothing was changed.")
    elif not args.dry_run:
        lines.append(f"Rebuilt the memory from the {len(book.stored.events)} that remain.")
    still = "A goal still contains the text, and only a new memory can drop it"
    say(lines + [f"{still}: {goal}" for goal in filter(matches, stored.goals)])


def export(args: argparse.Namespace) -> None:
    """Write the adapter as a PEFT folder, without the log's text."""
    stored = file.read(args.memory)
    if args.model:
        stored.model = journal.located(stored.model, stored.weights, args.model, "--model")
    adapter = open_memory(args).adapter() if stored.summary is None else stored.adapter
    if adapter is None or not any(b.any() for b in adapter.b.values()):
        raise UserError(f"nothing has been written to {args.memory}, so it has no adapter.")
    write_peft(adapter, stored.model, args.folder)
    say([f"Wrote {args.folder}. Load it with peft.PeftModel.from_pretrained."])


def main(argv: list[str] | None = None) -> int:
    def command() -> None:
        args = parse(argv)
        args.command(args)

    return console.run_command(command)


if __name__ == "__main__":
    sys.exit(main())
