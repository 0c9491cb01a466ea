"""The time left, measured: the users still to run go at the pace of those most like them."""

import sys
import time
from collections import defaultdict
from typing import Any

from tqdm import tqdm

from audits.study import Job
from support.console import RANK

ENOUGH = 0.2  # users, to know a pace
LOOK = "{percentage:3.0f}%|{bar}| {elapsed} so far, {desc}"


def kinds(job: Job) -> tuple[object, ...]:
    """Its method and its row. A method may cost ten times as much in one row as in another."""
    return job.method, (job.table, job.condition, job.name)


def samples_first(jobs: list[Job]) -> list[Job]:
    """One job of each method, then one of each other row, and then the rest."""
    first = {kind: job for job in reversed(jobs) for kind in kinds(job)}

    def turn(job: Job) -> int:
        method, row = kinds(job)
        return 0 if job is first[method] else 1 if job is first[row] else 2

    return sorted(jobs, key=lambda job: (turn(job), job.size))


class Progress:
    def __init__(self, jobs: list[Job]) -> None:
        self.left = defaultdict[tuple[object, ...], float](float)  # users, by their job's kinds
        for job in jobs:
            self.left[kinds(job)] += job.size
        self.seconds, self.done = (defaultdict[object, float](float) for _ in range(2))
        self.began = self.last = time.perf_counter()
        style: Any = {"bar_format": LOOK, "ascii": True, "disable": RANK > 0 or not jobs}
        style |= {"miniters": 0, "mininterval": 0.5 if sys.stderr.isatty() else 30}
        self.bar, self.is_forecast = tqdm(desc="timing each method", total=1, **style), False

    def pace(self, own: tuple[object, ...]) -> float:
        """Seconds for one user, by its row once that is timed, and by its method till then."""
        kind = next(kind for kind in reversed(own) if self.done[kind] >= ENOUGH)
        return self.seconds[kind] / self.done[kind]

    def note(self, job: Job, users: float) -> None:
        """So many more of the job's users are done."""
        now = time.perf_counter()
        for kind in kinds(job):
            self.seconds[kind] += now - self.last
            self.done[kind] += users
        self.left[kinds(job)] -= users
        self.last = now
        if all(self.done[method] >= ENOUGH for method, _ in self.left):
            rest = max(0, sum(n * self.pace(own) for own, n in self.left.items()))
            whole = now - self.began + rest
            if not self.is_forecast and all(self.done[row] >= ENOUGH for _, row in self.left):
                self.is_forecast = True
                if rest > 30:
                    self.bar.write(f"This will take roughly {whole / 60:.0f} minute(s).")
            self.bar.set_description_str(f"{tqdm.format_interval(rest)} left", refresh=False)
            self.bar.update(1 - rest / whole - self.bar.n)  # which may be a step back
        else:
            self.bar.update(0)
