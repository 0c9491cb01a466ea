"""Run a list of jobs: save each as it ends, reuse what is saved, and share the rest out.

A job's result depends on nothing outside the job, so it makes no difference which process runs it,
in what order, or whether the run was interrupted.
"""

import datetime
import math
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import torch.distributed as dist
from tqdm import tqdm

from audits.saved import Job, Result, Saved
from support.machine import PROCESSES, RANK
from support.outcomes import Outcome, Outcomes
from support.scoring import LanguageModel
from support.vocabulary import UNRELATED_TEXT

TRAINING_COST = 3  # A token that is trained on costs about as much as three that are scored.


def forecast(jobs: Sequence[Job], lm: LanguageModel) -> str:
    """Guess how long one process's jobs will take, from one batch of text."""
    tokens = sum(len(lm.tokenizer.encode(text)) for text in UNRELATED_TEXT)
    for _ in range(2):  # The first pass also brings the weights in from the disk.
        start = time.perf_counter()
        lm.score([("", text) for text in UNRELATED_TEXT])
    hours = sum(job.cost for job in jobs) * (time.perf_counter() - start) / tokens / 3600
    if hours < 1:
        return f"This will take roughly {math.ceil(60 * hours)} minute(s)."
    return f"This will take roughly {hours:.1f} hours. --quick gives a first look."


def own_share(jobs: Sequence[Job]) -> list[int]:
    """Deal the jobs, dearest first, to whichever process has the least so far."""
    loads, mine = [0.0] * PROCESSES, []
    for i in sorted(range(len(jobs)), key=lambda i: -jobs[i].cost):
        process = loads.index(min(loads))
        loads[process] += jobs[i].cost
        if process == RANK:
            mine.append(i)
    return sorted(mine)


def run_jobs(
    jobs: Sequence[Job], saved: Saved, lm: LanguageModel
) -> tuple[dict[str, Outcomes], float]:
    """Each table's outcomes, and the seconds that the jobs took, whenever they were run."""
    if len({job[:3] for job in jobs}) < len(jobs):
        raise ValueError("two jobs have one name, so one would be saved over the other")
    if PROCESSES > 1:
        dist.init_process_group("gloo", timeout=datetime.timedelta(days=7))
    mine = own_share(jobs)
    results = {i: result for i in mine if (result := saved.load(jobs[i]))}
    for reason in dict.fromkeys(saved.reasons):
        print(reason)
    if results:
        print(f"{len(results)} of {len(mine)} jobs are already saved, and are reused.")
    if left := {i: jobs[i] for i in mine if i not in results}:
        print(forecast(list(left.values()), lm))
        results |= {i: saved.save(jobs[i], result) for i, result in _work(left, lm)}
    if PROCESSES > 1:  # Machines need share no disk: the results travel over the network.
        shares: list[Any] = [None] * PROCESSES
        dist.all_gather_object(shares, results)
        dist.destroy_process_group()
        results = {i: result for share in shares for i, result in share.items()}
    tables: dict[str, Outcomes] = defaultdict(lambda: defaultdict(list))
    for i, job in enumerate(jobs):
        for method, outcomes in results[i]["outcomes"].items():
            tables[job.table][job.condition, method] += [Outcome(**fields) for fields in outcomes]
    seconds = sum(result["seconds"] for result in results.values())
    return {table: dict(outcomes) for table, outcomes in tables.items()}, seconds


def _work(jobs: dict[int, Job], lm: LanguageModel) -> Iterator[tuple[int, Result]]:
    bar = tqdm(
        total=sum(job.cost for job in jobs.values()),
        bar_format="{percentage:3.0f}%|{bar}| {elapsed} so far, {remaining} left  {desc:18}",
        ascii=True,
        smoothing=0,
        mininterval=0.5 if sys.stderr.isatty() else 30,
        disable=RANK > 0,
    )
    end = 0.0  # where the bar stands when the current job is over
    lm.on_pass = lambda tokens, _, training: bar.update(
        min(tokens * (TRAINING_COST if training else 1), end - bar.n)
    )
    with bar:
        for i, job in jobs.items():
            bar.set_description_str(f"{job.table} {job.condition}", refresh=False)
            start, end = time.perf_counter(), end + job.cost
            yield i, {"outcomes": job.work(), "seconds": time.perf_counter() - start}
            bar.update(end - bar.n)
