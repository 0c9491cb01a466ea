"""Run the paper's experiment and its audits, and print the tables and verdicts.

    python run_all.py --model gpt2 --quick     the main claim and its main caveat, in minutes
    python run_all.py --model tinyllama        the paper's scale

Work is saved as it goes. Run the same command again, and it takes up where it stopped.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch

from audits import TABLES, figures, jobs, report, verdicts
from audits.output import save_run
from audits.saved import Saved
from audits.study import METHODS, ROUTES, Study
from consensus import ConsensusSettings
from evaf import Kit, Settings
from protocol import Protocol
from support import console, hub, machine, memora
from support.config import read_config
from support.embedder import MINILM, Embedder
from support.errors import UserError
from support.outcomes import Outcomes
from support.scoring import load_model
from support.settings import add_flags, given, values
from support.weights import fingerprint

FORMAT = 1  # of results.json
SEEDS = [42, 0, 1, 2]  # [paper]. These are for published tables: develop on 100 and up.
QUICK_SEEDS, QUICK_USERS, QUICK_TABLES = [100], 16, ["depth"]


def parse(argv: list[str] | None) -> argparse.Namespace:
    parser = console.Parser(description=__doc__)
    add = parser.add_argument
    add("--model", default="gpt2", help=f"{', '.join(hub.ALIASES)}, a hub id or a folder")
    add("--quick", action="store_true", help=f"{QUICK_USERS} users, and retrieval against EVAF")
    add("--only", nargs="+", choices=TABLES, metavar="TABLE", help=", ".join(TABLES))
    names = [*METHODS, *ROUTES]
    add("--methods", nargs="+", choices=names, metavar="NAME", help=", ".join(names))
    add("--seeds", nargs="+", type=int, metavar="N", help=f"default: {SEEDS}")
    add("--memora", type=Path, metavar="DIR", help="a clone of Memora, or one split's folder")
    add("--out", type=Path, metavar="DIR", help="default: out/MODEL, or out/MODEL-quick")
    add("--device", help="cpu, cuda or cuda:N; default: CUDA if there is one")
    add("--dtype", choices=machine.DTYPES, help="default: float32, except as docs/usage.md says")
    add("--embedder", default=MINILM, metavar="MODEL", help=f"a copy of {MINILM}")
    add_flags(parser, Protocol, "the protocol")
    add_flags(parser, Settings, "EVAF")
    add_flags(parser, ConsensusSettings, "consensus")
    args = parser.parse_args(argv)

    if args.users is None and args.quick:
        args.users = QUICK_USERS
    if (args.users or 0) % 2:
        raise UserError(f"--users must be even, since users come in twins. Try {args.users + 1}.")
    if not all(0 <= seed < 2**32 for seed in args.seeds or []):
        raise UserError("--seeds takes numbers from 0 to 4294967295.")
    args.seeds = list(dict.fromkeys(args.seeds or (QUICK_SEEDS if args.quick else SEEDS)))
    args.methods = args.methods and list(dict.fromkeys(args.methods))
    quick_tables = [*QUICK_TABLES, "memora"] if args.memora else QUICK_TABLES
    wanted = args.only or (quick_tables if args.quick else TABLES)
    args.tables = [table for table in TABLES if table in wanted]
    name = Path(args.model).resolve().name
    args.out = args.out or Path("out", f"{name}-quick" if args.quick else name)
    return args


def prepare(args: argparse.Namespace) -> tuple[Study, dict[str, Any]]:
    """Check what can be checked, load the model, and list all that the results depend on."""
    protocol = Protocol(**given(args, Protocol))
    settings = Settings(**given(args, Settings))
    consensus = ConsensusSettings(**given(args, ConsensusSettings))
    personas = memora.load_personas(args.memora) if args.memora else []
    device = machine.choose_device(args.device)
    try:
        args.out.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=args.out).close()
    except OSError as error:
        raise UserError(f"cannot write to {args.out} ({error.strerror}). Change --out.") from None
    config = read_config(args.model)
    dtype = machine.choose_dtype(args.dtype, config, device, settings.rank, protocol.users)
    kit = Kit(load_model(args.model, device, dtype), Embedder(args.embedder, device), settings)
    print(f"{args.model} on {device} ({machine.describe(device)}) in {kit.lm.precision}")

    study = Study(kit, protocol, args.seeds, args.methods, args.quick, personas, consensus)
    facts = values(protocol) | values(settings) | values(consensus)
    facts |= {"device": device.type, "dtype": kit.lm.precision, "torch": torch.__version__}
    facts |= {"weights": fingerprint(args.model), "embedder": fingerprint(args.embedder)}
    return study, facts


def experiment(argv: list[str] | None) -> None:
    args = parse(argv)
    missing = ""
    if "memora" in args.tables and not args.memora:
        args.tables.remove("memora")
        missing = f"For the memora table, run `{memora.CLONE}`\nand add `--memora Memora`.\n\n"
        if not args.tables:
            return print(missing.strip())
    study, facts = prepare(args)
    saved = Saved(args.out / "work", facts, sys.modules[__name__])
    work = [job for table in args.tables for job in TABLES[table].jobs(study)]
    outcomes, seconds = jobs.run_jobs(work, saved, study.kit.lm)
    if machine.RANK > 0:
        return  # Under torchrun, the first process alone reports.
    print(f"\n{missing}", end="")
    publish(args, study, facts, outcomes, seconds)


def publish(
    args: argparse.Namespace,
    study: Study,
    facts: dict[str, Any],
    outcomes: dict[str, Outcomes],
    seconds: float,
) -> None:
    """Turn the outcomes into tables and verdicts, save them, and print them."""
    tables = {name: TABLES[name].table(study, outcomes[name]) for name in args.tables}
    rows = [row for table in tables.values() for row in table.rows]
    comparisons = [row for table in tables.values() for row in table.comparisons]
    known_as = {repo: alias for alias, repo in hub.ALIASES.items()}.get(args.model, args.model)
    judged = verdicts.judge(rows + comparisons, known_as, facts["wording"], facts["events"])
    settings = {"model": known_as, "tables": args.tables, "seeds": args.seeds, **facts}
    defaults = values(Protocol()) | values(Settings()) | values(ConsensusSettings())
    defaults |= {"seeds": SEEDS, "dtype": "float32"}
    changed = {name: settings[name] for name in defaults if settings[name] != defaults[name]}
    results: dict[str, Any] = {
        "format": FORMAT,
        "settings": settings | {"methods": args.methods},
        "changed": changed | ({"embedder": args.embedder} if args.embedder != MINILM else {}),
        "run": {"hardware": machine.describe(study.kit.lm.device), "seconds": round(seconds)},
        "rows": [row.fields() for row in rows],
        "comparisons": [row.fields() for row in comparisons],
        "verdicts": [verdict._asdict() for verdict in judged],
        "notes": {name: table.notes for name, table in tables.items()},
    }
    results["findings"] = report.in_short(results)
    pictures = figures.draw(rows, outcomes, study)
    print(*save_run(args.out, results, outcomes, pictures), sep="\n")


def main(argv: list[str] | None = None) -> int:
    return console.run_command(lambda: experiment(argv))


if __name__ == "__main__":
    sys.exit(main())
