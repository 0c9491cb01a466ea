"""With the gate unchanged, how much does the strength of a write matter?

Four controllers take a fixed number of steps. The fifth watches the model's behaviour: it steps
until the model's margin on the write's own texts has moved far enough.
"""

import statistics
from collections.abc import Iterator, Sequence
from functools import partial

import torch

from audits.saved import Job
from audits.study import GOALS, Study
from evaf import EVAF, Controller, fixed
from lora import Adapter
from support.outcomes import Outcomes
from support.scoring import LanguageModel
from support.tables import Table, contrast, summarise

CAPTION = """The same gate with 1, 2, 3 and 5 gradient steps in a write, and with the
behaviour-margin controller. The writes column is the paper's Table 1: a weak write leaves events
surprising, so more of them should pass the gate."""
SHOWN = ("goal", "post_unload", "contamination", "writes", "drift", "perplexity_ratio")

# The paper gives no constants for its controller. These are ours.
TARGET = 6.0  # nats by which the mean margin should move
KL_CAP = 3.0  # nats a token on the write's texts, from the adapter before the write
L2_CAP = 16.0  # distance from the adapter before the write
MOST_STEPS = 10


def calibration_pairs(
    lm: LanguageModel, adapter: Adapter, texts: Sequence[str]
) -> list[tuple[str, str, str]]:
    """(prompt, what came next, what the model expected), made from the write's own texts alone.

    Each text is cut before the least expected word of its second half.
    """
    pairs = []
    for words in (text.split() for text in dict.fromkeys(texts)):
        ends = range(len(words) // 2, len(words))
        cuts = [(" ".join(words[:end]), " " + words[end]) for end in ends]
        _, (prompt, actual) = min(zip(lm.score(cuts, adapter), cuts, strict=True))
        pairs.append((prompt, actual, lm.generate(prompt, adapter, most_tokens=1) or "."))
    return pairs


def margin_controller(lm: LanguageModel, student: Adapter, texts: Sequence[str]) -> Iterator[None]:
    before = student.map(lambda tensor: tensor.detach().clone())
    pairs = calibration_pairs(lm, before, texts)

    def margin(adapter: Adapter) -> float:
        actual = lm.score([(prompt, word) for prompt, word, _ in pairs], adapter)
        expected = lm.score([(prompt, word) for prompt, _, word in pairs], adapter)
        return statistics.fmean(actual) - statistics.fmean(expected)

    start = margin(before)
    for _ in range(MOST_STEPS):
        within_caps = [tensor.detach().clone() for tensor in student.tensors()]
        yield  # One gradient step happens here.
        with torch.no_grad():
            distance = student.squared_distance(before).sqrt()
            if distance > L2_CAP or lm.divergence(texts, before, student) > KL_CAP:
                for tensor, old in zip(student.tensors(), within_caps, strict=True):
                    tensor.copy_(old)  # Take back the step that broke a cap.
                return
        if margin(student) - start >= TARGET:
            return


def jobs(study: Study) -> list[Job]:
    controllers: dict[str, Controller] = {f"fixed-{steps}": fixed(steps) for steps in (1, 2, 3)}
    controllers |= {"audit-5": fixed(5), "margin": partial(margin_controller, study.kit.lm)}
    methods = {name: partial(EVAF, controller=c) for name, c in controllers.items()}
    users = study.users("actuation")
    return [job for pair in methods.items() for job in study.trial("actuation", "", *pair, users)]


def table(study: Study, outcomes: Outcomes) -> Table:
    pairs = [(name, "audit-5") for _, name in outcomes if name != "audit-5"]
    compared = [
        contrast("actuation", outcomes, "", *p, m) for p in pairs for m in (GOALS, "writes")
    ]
    return Table(summarise("actuation", outcomes), [row for rows in compared for row in rows])
