"""Run a list of jobs: save each as it ends, reuse what is saved, and share the rest out.

A job's result depends on nothing outside the job, so it makes no difference which process runs it,
in what order, or whether the run was interrupted.
"""

import dataclasses
import datetime
import hashlib
import json
import math
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch.distributed as dist
from tqdm import tqdm

from support.files import replace_file
from support.machine import PROCESSES, RANK
from support.outcomes import Outcome
from support.scoring import LanguageModel
from support.vocabulary import UNRELATED_TEXT

ROOT = Path(__file__).resolve().parent.parent
TRAINING_COST = 3  # A token that is trained on costs about as much as three that are scored.

Outcomes = dict[tuple[str, str], list[Outcome]]  # one table's, by (condition, method)


class Job(NamedTuple):
    table: str
    condition: str
    name: str  # tells it from the other jobs of its table and condition
    cost: float  # a guess, in scored tokens, for the progress bar
    work: Callable[[], dict[str, list[Outcome]]]  # by method


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


def source_digest() -> str:
    """Of the project's code, and of whatever other loaded code is not an installed library."""
    paths = {path for folder in ("", "audits", "support") for path in (ROOT / folder).glob("*.py")}
    for module in list(sys.modules.values()):
        file = getattr(module, "__dict__", {}).get("__file__") or ""
        installed = file.startswith((sys.prefix, sys.base_prefix)) or "-packages" in file
        if file.endswith(".py") and not installed and Path(file).is_file():
            paths.add(Path(file).resolve())
    return digest(sorted(hashlib.sha256(path.read_bytes()).hexdigest() for path in paths))


def file_of(job: Job, folder: Path) -> Path:
    return folder / f"{job.table}-{digest([job.condition, job.name])}.json"


def forecast(jobs: Sequence[Job], folder: Path, lm: LanguageModel, suggest_quick: bool) -> None:
    """Say what is left to do, and guess how long it will take from one batch of text."""
    left = [job for job in jobs if not file_of(job, folder).exists()]
    if len(left) < len(jobs):
        print(f"{len(jobs) - len(left)} of {len(jobs)} jobs are already saved, and are reused.")
    if not left:
        return
    tokens = sum(len(lm.tokenizer.encode(text)) for text in UNRELATED_TEXT)
    for _ in range(2):  # The first pass also brings the weights in from the disk.
        start = time.perf_counter()
        lm.score([("", text) for text in UNRELATED_TEXT])
    hours = (
        sum(job.cost for job in left) * (time.perf_counter() - start) / tokens / PROCESSES / 3600
    )
    if hours < 1:
        print(f"This will take roughly {math.ceil(60 * hours)} minute(s).")
    else:
        hint = " For a first look, stop it and add --quick." if suggest_quick else ""
        print(f"This will take roughly {hours:.1f} hours.{hint}")


def own_share(jobs: Sequence[Job]) -> list[Job]:
    """Deal the jobs, dearest first, to whichever process has the least so far."""
    loads, mine = [0.0] * PROCESSES, set()
    for i in sorted(range(len(jobs)), key=lambda i: -jobs[i].cost):
        process = loads.index(min(loads))
        loads[process] += jobs[i].cost
        if process == RANK:
            mine.add(i)
    return [job for i, job in enumerate(jobs) if i in mine]


def run_jobs(
    jobs: Sequence[Job], folder: Path, lm: LanguageModel
) -> tuple[dict[str, Outcomes], float]:
    """Each table's outcomes, and the seconds that the jobs took, whenever they were run."""
    if len({file_of(job, folder) for job in jobs}) < len(jobs):
        raise ValueError("two jobs have one name, so one would be saved over the other")
    folder.mkdir(parents=True, exist_ok=True)
    if PROCESSES > 1:
        dist.init_process_group("gloo", timeout=datetime.timedelta(days=7))
    mine = own_share(jobs)
    _work([job for job in mine if not file_of(job, folder).exists()], folder, lm)
    saved = {(path := file_of(job, folder)).name: json.loads(path.read_bytes()) for job in mine}
    if PROCESSES > 1:  # Machines need share no disk: the results travel over the network.
        shares: list[Any] = [None] * PROCESSES
        dist.all_gather_object(shares, saved)
        dist.destroy_process_group()
        saved = {name: result for share in shares for name, result in share.items()}
    tables: dict[str, Outcomes] = defaultdict(lambda: defaultdict(list))
    for job in jobs:
        for method, outcomes in saved[file_of(job, folder).name]["outcomes"].items():
            tables[job.table][job.condition, method] += [Outcome(**fields) for fields in outcomes]
    seconds = sum(result["seconds"] for result in saved.values())
    return {table: dict(outcomes) for table, outcomes in tables.items()}, seconds


def _work(jobs: Sequence[Job], folder: Path, lm: LanguageModel) -> None:
    bar = tqdm(
        total=sum(job.cost for job in jobs),
        bar_format="{percentage:3.0f}%|{bar}| {elapsed} so far, {remaining} left  {desc:18}",
        ascii=True,
        smoothing=0,
        mininterval=0.5 if sys.stderr.isatty() else 30,
        disable=RANK > 0 or not jobs,
    )
    end = 0.0  # where the bar stands when the current job is over
    lm.on_pass = lambda tokens, _, training: bar.update(
        min(tokens * (TRAINING_COST if training else 1), end - bar.n)
    )
    with bar:
        for job in jobs:
            bar.set_description_str(f"{job.table} {job.condition}", refresh=False)
            start, end = time.perf_counter(), end + job.cost
            result = {"outcomes": job.work(), "seconds": time.perf_counter() - start}
            content = json.dumps(result, default=dataclasses.asdict)
            replace_file(file_of(job, folder), content.encode())
            bar.update(end - bar.n)
