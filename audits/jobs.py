"""Run a list of jobs: save each as it ends, reuse what is saved, and share the rest out.

A job's result depends on nothing outside the job, so it makes no difference which process runs it,
in what order, or whether the run was interrupted.
"""

import datetime
import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import Any

import torch.distributed as dist

from audits.progress import Progress, samples_first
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
    for reason in dict.fromkeys(saved.reasons):
        print(reason)
    if results:
        whose = "this process's " * (PROCESSES > 1)
        print(f"{len(results)} of {whose}{len(mine)} jobs are already saved, and are reused.")
    for job, outcomes, seconds in timed([job for job in mine if job[:4] not in results]):
        results[job[:4]] = saved.save(job, {"outcomes": outcomes, "seconds": seconds})
    if PROCESSES > 1:  # Machines need share no disk: the results travel over the network.
        shares: list[Any] = [None] * PROCESSES
        dist.all_gather_object(shares, results)
        dist.destroy_process_group()
        results = {**share for share in shares}
    tables: dict[str, Outcomes] = defaultdict(dict)
    for job in jobs:
        for own in results[job[:4]]["outcomes"]:
            outcome = Outcome(**own | {"answers": [Answer(*fields) for fields in own["answers"]]})
            tables[job.table].setdefault((job.condition, job.name), []).append(outcome)
    return dict(tables), sum(result["seconds"] for result in results.values())


def timed(jobs: list[Job]) -> Iterator[tuple[Job, list[Outcome], float]]:
    """Do the work. A sample of it goes first, so that the time left is soon known."""
    with (progress := Progress(jobs)).bar:
        for job in samples_first(jobs):
            start, outcomes, share = time.perf_counter(), [], 0.0
            for item in chain(job.work(), [1.0]):
                if isinstance(item, Outcome):
                    outcomes.append(item)
                else:
                    progress.note(job, (item - share) * job.size)
                    share = item
            yield job, outcomes, time.perf_counter() - start
