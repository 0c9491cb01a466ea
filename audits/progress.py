"""The time left, measured: each row's users go at that row's pace so far, or else its method's."""

import sys
import time
from collections import defaultdict
from typing import Any

from tqdm import tqdm

from audits.study import Job
from support.console import RANK

ENOUGH = 0.2  # users, to know a method's pace
LOOK = "{percentage:3.0f}%|{bar}| {elapsed} so far, {desc}"


class Progress:
    def __init__(self, jobs: list[Job]) -> None:
        self.left = defaultdict[tuple[object, str], float](float)  # users, by row and method
        for job in jobs:
            self.left[job[:3], job.method] += job.size
        self.seconds, self.done = (defaultdict[object, float](float) for _ in range(2))
        self.began = self.last = time.perf_counter()
        style: Any = {"bar_format": LOOK, "ascii": True, "disable": RANK > 0 or not jobs}
        style |= {"miniters": 0, "mininterval": 0.5 if sys.stderr.isatty() else 30}
        self.bar, self.is_forecast = tqdm(desc="timing each method", total=1, **style), False

    def note(self, job: Job, users: float) -> None:
        """So many more of the job's users are done."""
        now = time.perf_counter()
        for key in (job[:3], job.method):
            self.seconds[key] += now - self.last
            self.done[key] += users
        self.left[job[:3], job.method] -= users
        self.last = now
        if all(self.done[method] >= ENOUGH for _, method in self.left):
            known = [
                (row if self.done[row] else method, n) for (row, method), n in self.left.items()
            ]
            rest = max(0, sum(n * self.seconds[key] / self.done[key] for key, n in known))
            whole = now - self.began + rest
            if not self.is_forecast and rest > 30:
                self.bar.write(f"This will take roughly {whole / 60:.0f} minute(s).")
            self.is_forecast, self.bar.n = True, 1 - rest / whole
            self.bar.set_description_str(f"{tqdm.format_interval(rest)} left", refresh=False)
        self.bar.update(0)
