"""With the gate unchanged, how much does the strength of a write matter?

Four controllers take a fixed number of steps. The fifth watches the model's behaviour: it steps
until the model's margin on the write's own texts has moved far enough.
"""

import statistics
from collections.abc import Iterator, Sequence
from functools import partial

import torch

from audits.rows import GOALS, Outcomes, Table, paired, summarise
from audits.study import Job, Study, in_groups, without_facts
from evaf import EVAF, Controller, fixed
from lm import LanguageModel
from lm.packing import packs
from lm.scoring import kl_divergence
from lora import Adapter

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


def divergence(lm: LanguageModel, texts: Sequence[str], first: Adapter, second: Adapter) -> float:
    """KL(first ‖ second) of the next token, as a mean over the texts' distinct beginnings."""
    rows = packs([lm.passage("", text) for text in texts], lm.row)
    both = ([lm.logits(lm.states(pack, own), own) for own in (first, second)] for pack in rows)
    return torch.cat([kl_divergence(*logits) for logits in both]).mean().item()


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
            if distance > L2_CAP or divergence(lm, texts, before, student) > KL_CAP:
                for tensor, old in zip(student.tensors(), within_caps, strict=True):
                    tensor.copy_(old)  # Take back the step that broke a cap.
                return
        if margin(student) - start >= TARGET:
            return


def jobs(study: Study) -> Iterator[Job]:
    controllers: dict[str, Controller] = {f"fixed-{steps}": fixed(steps) for steps in (1, 2, 3)}
    controllers |= {"audit-5": fixed(5), "margin": partial(margin_controller, study.kit.lm)}
    for name, controller in controllers.items():
        work = partial(study.run, partial(EVAF, controller=controller), without_facts)
        yield from in_groups(("actuation", "", name), "evaf", work, study.users("actuation"))


def table(study: Study, outcomes: Outcomes) -> Table:
    pairs = [(name, "audit-5") for _, name in outcomes if name != "audit-5"]
    return Table(summarise(outcomes), paired(outcomes, pairs, GOALS, "writes"))
