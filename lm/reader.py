"""What does an event say that someone wants or avoids? The frozen model is asked.

A small model's answer in words is poor, since it copies whatever it has just read. Its hidden state
h knows better. So each question is a direction w in that state, and the answer is y = w · h. The
directions are fitted afresh for each model, to the examples in support/english.py, where y is +1
for yes and −1 for no. As in the examples, the user is called Sam.
"""

import functools
import re
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from lm.packing import Passage, packs
from lm.scoring import LanguageModel
from support.english import EXAMPLES

# Meaning is plainest this far up a model, and then turns into the next word. But it takes about ten
# blocks to form, which in a shallow model is further up.
DEPTH, FEWEST_BLOCKS = 0.7, 10
RIDGE = 0.6
MOST_LETTERS, MOST_THINGS = 400, 6  # of one event
WORD = re.compile(r"\w+")


class Stance(NamedTuple):
    person: str
    thing: str
    sign: int  # +1 wanted, −1 avoided
    kind: str = "lasting"  # or "change" (of mind), "once", "mention" or "unsure"


def states_after(lm: LanguageModel, texts: Sequence[str], blocks: int | None = None) -> Tensor:
    """The frozen model's state at each text's end, after its first blocks: (texts, width)."""
    # A passage's last token is never run, so each gets a stand-in.
    passages = [Passage((*lm.passage("", text).tokens, 0), 1) for text in texts]
    found: dict[Passage, Tensor] = {}
    for pack in packs(passages, lm.row):
        ends = lm.states(pack, None, blocks)[[path[-1] for path in pack.paths]]
        found.update(zip(pack.passages, lm.net.norm(ends).cpu(), strict=True))
    return torch.stack([found[passage] for passage in passages])


def fit(states: Tensor, labels: Sequence[bool | None]) -> Callable[[Tensor], Tensor]:
    """Ridge regression from states to +1 for True and −1 for False. None leaves an example out.

    With the states as the rows of X, the direction is w = Xᵀ (X Xᵀ + ridge)⁻¹ y.
    Answers are in units of the fit's own error, so a model that reads badly is seldom sure.
    """
    used = states[[label is not None for label in labels]]
    yes = torch.tensor([label for label in labels if label is not None])
    centre, spread = (used[yes].mean(0) + used[~yes].mean(0)) / 2, states.std(0)
    x = (used - centre) / spread
    share = torch.where(yes, yes.sum(), (~yes).sum()) / len(yes)  # A rare label gets less ridge.
    inverse = (x @ x.T + RIDGE * x.shape[1] * share.diag()).inverse()
    dual = inverse @ (2.0 * yes - 1)
    error = (dual / inverse.diag()).square().mean().sqrt()  # on each example, were it left out
    w = x.T @ dual / error
    return lambda new: (new - centre) / spread @ w


class Reader:
    """Tags an event's words as things and people, and then asks what it says of each thing."""

    def __init__(self, lm: LanguageModel) -> None:
        self.lm, self.blocks = lm, max(FEWEST_BLOCKS, round(DEPTH * lm.config.layers))
        words = [(word, e) for e in EXAMPLES for word in WORD.findall(e.text)]
        states = self.at_words([e.text for e in EXAMPLES])
        self.is_thing = fit(states, [word in " ".join(e.things).split() for word, e in words])
        self.is_person = fit(states, [word in e.people for word, e in words])

        marks = [(e.kind, mark) for e in EXAMPLES for mark in e.things.values()]
        for_sign, for_kind = self.after([(e.text, x) for e in EXAMPLES for x in e.things])
        self.is_wanted = fit(for_sign, [None if mark == "?" else mark == "+" for _, mark in marks])
        kinds = ["mention" if mark == "?" else kind for kind, mark in marks]
        asked = ("mention", "other", "once", "change")
        self.is_kind = [fit(for_kind, [own == kind for own in kinds]) for kind in asked]
        self.read = functools.lru_cache(10_000)(self.read_afresh)

    def at_words(self, texts: Sequence[str]) -> Tensor:
        """The states at each word and at the next, which tells "Will likes" from "Will it"."""
        prompts = []
        for text in texts:
            cuts = [text[: word.end()] for word in WORD.finditer(text)] + [f'{text}"']
            for here, further in pairwise(cuts):
                prompts += [f'Sam says, "{here}', f'Sam says, "{further}']
        return states_after(self.lm, prompts, self.blocks).view(len(prompts) // 2, -1)

    def after(self, asked: Sequence[tuple[str, str]]) -> tuple[Tensor, Tensor]:
        """States to tell a stance's sign by, and its kind. The model is about to say "good" or
        "bad", "loves" or "asks", and "always" or "today". The sign is read from the first two."""
        ends = (" So for Sam, {0} would be a", " So Sam", " Sam wants {0}")
        prompts = [f'Sam says, "{text}"{end.format(x)}' for text, x in asked for end in ends]
        states = states_after(self.lm, prompts, self.blocks).view(len(asked), len(ends), -1)
        # Some things sound bad in themselves, which shows in a sentence that takes no side too.
        bare = 'Sam says, "I feel strongly about {0}."'
        prompts = [(bare + end).format(x) for _, x in asked for end in ends[:2]]
        neutral = states_after(self.lm, prompts, self.blocks).view(len(asked), 2, -1)
        return (states[:, :2] - neutral).flatten(1), states.flatten(1)

    def tag(self, text: str) -> tuple[list[str], list[str]]:
        """A text's things, in which neighbouring words are joined, and its people but Sam."""
        if not (words := WORD.findall(text)):
            return [], []
        states = self.at_words([text])
        is_thing = iter(self.is_thing(states) > 0)
        masked = WORD.sub(lambda word: word[0] if next(is_thing) else "|", text)
        things = re.findall(r"(?<!\w-)\b\w+(?: \w+)*", masked)  # The end of "salt-free" is none.
        people = [word for word, y in zip(words, self.is_person(states), strict=True) if y > 0]
        return list(dict.fromkeys(things))[:MOST_THINGS], [p for p in people if p != "Sam"]

    def owner(self, goal: str) -> str:
        """Whose goal it is: Ann in "Keep Ann's meals mild", and nobody in "I love Mozart"."""
        if "Sam" in WORD.findall(goal):
            return "Sam"
        about = [stance.person for stance in self.read(goal, 0) if stance.kind != "mention"]
        names = (p for p in self.tag(goal[:MOST_LETTERS])[1] if p in about or not about)
        return next(filter(str.istitle, names), "")

    def read_afresh(self, text: str, sure: float) -> list[Stance]:
        """A stance for each thing. An answer within `sure` of 0 makes it unsure."""
        things, people = self.tag(text := text[:MOST_LETTERS])
        if not things:
            return []
        for_sign, for_kind = self.after([(text, thing) for thing in things])
        answers = torch.stack([self.is_wanted(for_sign), *(ask(for_kind) for ask in self.is_kind)])
        stances = []
        for thing, (wanted, mention, other, once, change) in zip(things, answers.T, strict=True):
            other += 1 if people else -1  # Two witnesses: the question, and the tags.
            if mention > 0:
                kind = "mention"
            elif min(abs(wanted), abs(mention), abs(other)) < sure or (other > 0 and not people):
                kind = "unsure"
            else:
                kind = "once" if once > 0 else "change" if change > sure else "lasting"
            person = people[-1] if people and other > 0 else "Sam"
            stances.append(Stance(person, thing, 1 if wanted > 0 else -1, kind))
        return stances


reader_of = functools.lru_cache(1)(Reader)  # Fitting takes seconds, so a model's users share one.
