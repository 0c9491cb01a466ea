"""The two ends of run_all.py: from its flags to a `Study`, and from its tables to its files."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import torch

from audits import TABLES, figures, output, personas, report, verdicts
from audits.rows import Outcomes, Table
from audits.study import METHODS, ROUTES, Study
from consensus import ConsensusSettings
from evaf import Kit
from lm import MINILM, Embedder, device, load_model, lockstep
from lm.config import read_config
from lm.weights import fingerprint
from protocol import Protocol
from support import UserError, console, hub
from support.settings import add_flags, given, values

FORMAT = 1  # of results.json
SEEDS = [42, 0, 1, 2]  # [paper]. These are for published tables: develop on 100 and up.
QUICK = {"users": 16, "seeds": [100], "only": ["depth"]}


def parse(argv: list[str] | None, description: str | None) -> argparse.Namespace:
    parser, names = console.Parser(description=description), [*METHODS, *ROUTES]
    add = parser.add_argument
    add("--model", default="gpt2", help=f"{', '.join(hub.ALIASES)}, a hub id or a folder")
    add("--quick", action="store_true", help=f"{QUICK['users']} users, and retrieval against EVAF")
    add("--only", nargs="+", choices=TABLES, metavar="TABLE", help=", ".join(TABLES))
    add("--methods", nargs="+", choices=names, metavar="NAME", help=", ".join(names))
    add("--seeds", nargs="+", type=int, metavar="N", help=f"default: {SEEDS}")
    add("--memora", type=Path, metavar="DIR", help="a clone of Memora, or one split's folder")
    add("--out", type=Path, metavar="DIR", help="default: out/MODEL, or out/MODEL-quick")
    add("--device", help="cpu, cuda, cuda:N or mps; default: CUDA if there is one")
    add("--dtype", choices=device.DTYPES, help="default: see docs/usage.md")
    add("--embedder", default=MINILM, metavar="MODEL", help=f"a copy of {MINILM}")
    add_flags(parser, Protocol, "the protocol")
    add_flags(parser, ConsensusSettings, "EVAF, and then consensus")
    if (args := parser.parse_args(argv)).quick:
        parser.set_defaults(**QUICK | ({"only": ["depth", "memora"]} if args.memora else {}))
        args = parser.parse_args(argv)
    if (args.users or 0) % 2:
        raise UserError(f"--users must be even, since users come in twins. Try {args.users + 1}.")
    args.seeds = list(dict.fromkeys(args.seeds or SEEDS))
    if not all(0 <= seed < 2**32 for seed in args.seeds):
        raise UserError("--seeds takes numbers from 0 to 4294967295.")
    args.methods = args.methods and list(dict.fromkeys(args.methods))
    args.tables = [table for table in TABLES if table in (args.only or TABLES)]
    if "memora" in args.tables and not args.memora:
        args.tables.remove("memora")
        print(f"For the memora table, run `{personas.CLONE}`\nand add `--memora Memora`.")
    args.out = args.out or Path("out", Path(args.model).resolve().name + "-quick" * args.quick)
    return args


def prepare(args: argparse.Namespace) -> tuple[Study, dict[str, Any]]:
    """Check what can be checked, load the model, and list all that the results depend on."""
    protocol = Protocol(**given(Protocol, vars(args)))
    settings = ConsensusSettings(**given(ConsensusSettings, vars(args)))
    people = personas.load_personas(args.memora) if args.memora else []
    place = device.choose_device(args.device)
    try:
        args.out.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=args.out).close()
    except OSError as error:
        raise UserError(f"cannot write to {args.out} ({error.strerror}). Change --out.") from None
    config = read_config(args.model)
    at_once = min(protocol.users, lockstep.group_size(config, settings))
    adapters = at_once * lockstep.bytes_per_user(config, settings)
    lm = load_model(args.model, place, args.dtype, adapters, fastest=True)
    kit = Kit(lm, Embedder(args.embedder, place), settings)
    why = "" if args.device else device.idle_gpu()
    print(f"{args.model} on {place} ({device.describe(place)}) in {lm.precision}\n{why}".strip())

    facts = values(protocol) | values(settings) | {"device": place.type, "dtype": lm.precision}
    facts |= {"torch": torch.__version__, "weights": fingerprint(args.model)}
    facts |= {"embedder": fingerprint(args.embedder)}
    return Study(kit, protocol, args.seeds, args.methods, args.quick, people), facts


def publish(
    args: argparse.Namespace,
    study: Study,
    facts: dict[str, Any],
    outcomes: dict[str, Outcomes],
    tables: dict[str, Table],
    seconds: float,
) -> None:
    """Judge the paper's claims by the tables, and save and print it all."""
    rows = [row._replace(table=name) for name, own in tables.items() for row in own.rows]
    pairs = [row._replace(table=name) for name, own in tables.items() for row in own.comparisons]
    model = {repo: alias for alias, repo in hub.ALIASES.items()}.get(args.model, args.model)
    judged = verdicts.judge(rows + pairs, model, facts["wording"], facts["events"])
    settings = {"model": model, "tables": args.tables, "seeds": args.seeds, **facts}
    defaults = values(Protocol()) | values(ConsensusSettings())
    defaults |= {"seeds": SEEDS, "dtype": "float32"}
    changed = {name: settings[name] for name in defaults if settings[name] != defaults[name]}
    results: dict[str, Any] = {
        "format": FORMAT,
        "settings": settings | {"methods": args.methods},
        "changed": changed | ({"embedder": args.embedder} if args.embedder != MINILM else {}),
        "run": {"hardware": device.describe(study.kit.lm.device), "seconds": round(seconds)},
        "rows": [{k: v for k, v in row._asdict().items() if v is not None} for row in rows],
        "comparisons": [{k: v for k, v in row._asdict().items() if v is not None} for row in pairs],
        "verdicts": [verdict._asdict() for verdict in judged],
        "notes": {name: table.notes for name, table in tables.items()},
    }
    results["findings"] = report.in_short(results)
    pictures = figures.draw(rows, outcomes, study, Path(model).name)
    print("", *output.save_run(args.out, results, outcomes, pictures), sep="\n")
