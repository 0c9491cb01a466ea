"""Run a list of jobs: save each as it ends, reuse what is saved, and share the rest out.

A job's result depends on nothing outside the job, so it makes no difference which process runs it,
in what order, or whether the run was interrupted.
"""

import datetime
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import torch.distributed as dist
from tqdm import tqdm

from audits.rows import Outcomes
from audits.saved import Saved
from audits.study import Job
from probes import Answer, Outcome
from support.console import PROCESSES, RANK


def run_jobs(jobs: list[Job], saved: Saved) -> tuple[dict[str, Outcomes], float]:
    """Each table's outcomes, and the seconds that the jobs took, whenever they were run."""
    if len({job[:4] for job in jobs}) < len(jobs):
        raise ValueError("two jobs have one name, so one would be saved over the other")
    if PROCESSES > 1:
        dist.init_process_group("gloo", timeout=datetime.timedelta(days=7))
    mine = sorted(jobs, key=lambda job: job.method)[RANK::PROCESSES]  # Like jobs are dealt in turn.
    results = {job[:4]: result for job in mine if (result := saved.load(job))}
    if results:
        saved.reasons.append(
            f"{len(results)} of {len(mine)} jobs are already saved, and are reused."
        )
    print(*(f"{reason}\n" for reason in dict.fromkeys(saved.reasons)), sep="", end="")
    for job, outcomes, seconds in timed([job for job in mine if job[:4] not in results]):
        results[job[:4]] = saved.save(job, {"outcomes": outcomes, "seconds": seconds})
    if PROCESSES > 1:  # Machines need share no disk: the results travel over the network.
        shares: list[Any] = [None] * PROCESSES
        dist.all_gather_object(shares, results)
        dist.destroy_process_group()
        results = {key: result for share in shares for key, result in share.items()}
    tables: dict[str, Outcomes] = defaultdict(dict)
    for job in jobs:
        for own in results[job[:4]]["outcomes"]:
            outcome = Outcome(**own | {"answers": [Answer(*fields) for fields in own["answers"]]})
            tables[job.table].setdefault((job.condition, job.name), []).append(outcome)
    return dict(tables), sum(result["seconds"] for result in results.values())


def timed(jobs: list[Job]) -> Iterator[tuple[Job, list[Outcome], float]]:
    """Do the work, and show the time left. That is measured: one job of each method goes first."""
    first = {job.method: job for job in reversed(jobs)}
    jobs = sorted(jobs, key=lambda job: (job is not first[job.method], job.size))
    left = Counter[tuple[str, ...]]()  # users, by row and method
    for job in jobs:
        left[*job[:3], job.method] += job.size
    spent, done = defaultdict[Any, float](float), defaultdict[Any, float](float)
    began, is_forecast, pause = time.perf_counter(), False, 0.5 if sys.stderr.isatty() else 30
    look = "{percentage:3.0f}%|{bar}| {elapsed} so far, {desc}"
    options: Any = {"ascii": True, "mininterval": pause, "miniters": 0, "disable": RANK or not jobs}
    with tqdm(None, "timing each method", 1, bar_format=look, **options) as bar:
        for job in jobs:
            start, row, outcomes = time.perf_counter(), (*job[:3], job.method), []
            last, users = start, 0.0
            for item in job.work():
                outcomes += [item] if isinstance(item, Outcome) else []
                now, more = time.perf_counter(), max(0.0, len(outcomes) - users)
                more = item * job.size - users if isinstance(item, float) else more
                for key in (row, job.method):
                    spent[key], done[key] = spent[key] + now - last, done[key] + more
                last, users, left[row] = now, users + more, left[row] - more  # type: ignore[assignment]
                if all(done[method] for method in first):
                    known = {row: row if done[row] else row[-1] for row in left}
                    rest = sum(left[row] * spent[key] / done[key] for row, key in known.items())
                    if not is_forecast and RANK == 0 and rest > 30:
                        bar.write(
                            f"This will take roughly {(now - began + rest) / 60:.0f} minute(s)."
                        )
                    is_forecast, bar.n = True, (now - began) / (now - began + max(0, rest))
                    bar.set_description_str(f"{tqdm.format_interval(max(0, rest))} left", False)
                bar.update(0)
            yield job, outcomes, last - start
