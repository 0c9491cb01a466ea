"""`probes.run` for a group of Naive-LoRA's users, who share each pass through the model."""

from collections.abc import Iterator
from dataclasses import replace
from operator import itemgetter

import probes
from baselines import Naive
from evaf import Kit
from lm.lockstep import Lockstep
from protocol import Stream, schedule


def run_together(
    kit: Kit, ask: probes.Questions | None, users: list[Stream]
) -> Iterator[probes.Outcome | float]:
    group = Naive(replace(kit, lm=Lockstep(kit.lm, [user.method_seed for user in users])), [])
    seats = [Naive(kit, user.goals, user.method_seed) for user in users]
    stops, answers = list(map(schedule, users)), [list[probes.Answer]() for _ in users]
    for step, events in enumerate(zip(*(user.events for user in users), strict=True), start=1):
        group.observe([tuple(event.text for event in events)])  # type: ignore[list-item]
        for i, (seat, user) in enumerate(zip(seats, users, strict=True)):
            seat.current, seat.writes = group.current.map(itemgetter(i)), group.writes
            asked = probes.pose_all(seat, user, step, stops[i].get(step, []), ask)
            answers[i] += probes.grade(kit.lm, asked)
        yield step / len(users[0].events)
    yield from map(probes.outcome_of, seats, users, answers, strict=True)
