"""What consensus.py knows about English. None of it is drawn from the protocol."""

import re
from collections.abc import Collection, Sequence

from support.embedder import Embedder

# Words that carry grammar and no content.
FUNCTION_WORDS = frozenset(
    """
    a about after again all also am an and any are as at be because been before being both but by
    can could did do does for from had has have he her here hers him his how i if in into is it its
    just may me might mine more most much must my of off on or other our out over own please she
    should so some such than that the their them then there these they this those to too up us
    very was we were what when where which while who why will with would yes you your
    anybody anyone everybody everyone nobody somebody someone d ll m re s t ve
    """.split()
)

# Words that deny or withdraw what follows them, up to the end of the clause.
DENIAL = re.compile(
    r"\b(?:\w+n['’]t|no|not|nothing|never|cannot|without|used to|instead of|rather than|dislikes?"
    r"|hates?|avoids?|stopped|quit|removed?|deleted?|cancel(?:led|ed)?|finished|completed)\b",
    re.IGNORECASE,
)
CLAUSE_END = re.compile(r"[.,;!?](?:\s|$)|\b(?:but|because|so|now)\b", re.IGNORECASE)

# A capitalised word is taken for a name if it lies nearer to the first list than to the second.
SOME_NAMES = (
    "John Maria Ali Sarah Chen Anna David Amara Luca Olivia Hiro Sanjay Erik Zara Tom Pablo "
    "Ben Kate Leila Jorge Mia Arjun Ivy Noah"
).split()
NOT_NAMES = (
    "Also Tuesday French Notice Berlin Lunch Really Amazon Folks Maybe Warning Tomorrow Korean "
    "Person Music Sometimes Make Send Try Hello Thanks Wow Good Tea Spanish Plan Team Director "
    "Great Well Okay Buy"
).split()

RELATIVES = (
    "mother mum mom father dad sister brother wife husband partner girlfriend boyfriend son "
    "daughter cousin aunt uncle grandmother grandfather friend roommate neighbour neighbor boss"
).split()

# Ordinary sentences, on which an adapter must go on agreeing with the frozen model.
ANCHOR_TEXT = (
    "The company said on Thursday that its profits had fallen for the second year in a row, "
    "blaming higher costs.",
    "Plants use sunlight to turn water and carbon dioxide into sugar, and release oxygen as they "
    "do so.",
    "He looked out of the window for a long time, and when he finally spoke his voice was barely "
    "a whisper.",
    "The treaty was signed in 1648, ending a war that had lasted thirty years and ruined much of "
    "central Europe.",
    "If the error persists, check that the cable is connected and try turning the device off and "
    "on again.",
    "Police are asking anyone who saw the crash, which happened shortly after midnight, to come "
    "forward.",
    "We had planned to leave at dawn, but by the time everyone was ready the sun was already high "
    "in the sky.",
    "The study followed more than two thousand adults over ten years and found no link between "
    "the two conditions.",
    "The island lies about forty kilometers off the coast and has a population of fewer than five "
    "hundred people.",
    '"I don\'t know what you mean," said the boy, staring at his shoes. "Nobody told me anything."',
    "The team has won six of its last seven games and now sits two points behind the league "
    "leaders.",
    "Add the flour and stir until smooth, then pour the mixture into a pan and bake for twenty "
    "minutes.",
    "Under the new law, employers must give workers written notice at least thirty days before "
    "any change.",
    "A prime number has exactly two factors. There are infinitely many of them, as the Greeks "
    "already knew.",
    "Born in a village near the border, she moved to the capital at eighteen to study medicine at "
    "the university.",
    "Thanks for your message. I will be away until the end of the month, but I hope to reply when "
    "I get back.",
    "The president told reporters that talks would continue, although he admitted that a deal was "
    "still far off.",
    "Most of the building was destroyed by fire in 1871. Only the tower and part of the east wall "
    "remain today.",
    "This function takes a list of numbers and returns the largest one, or raises an exception if "
    "the list is empty.",
    "Whales breathe air, give birth to live young and can travel thousands of miles across the "
    "ocean every year.",
    "The band released its first album in 1994 and spent the next three years touring Europe and "
    "North America.",
    "It is hard to say why the idea took so long to catch on, but one reason may be that nobody "
    "could afford it.",
    "Interest rates are expected to stay where they are until inflation shows clear signs of "
    "coming down.",
    "My grandmother kept bees, and every summer we helped her carry the frames from the hives to "
    "the kitchen.",
)

MOST_WORDS = 64  # of one event


def signed_words(text: str) -> dict[str, int]:
    """Each content word, with −1 if the text denies it: "not hot, but mild" is hot −1, mild +1."""

    def content(part: str) -> list[str]:
        words = re.findall(r"\w+", DENIAL.sub(" ", part))
        return [word for word in words if word.lower() not in FUNCTION_WORDS]

    signs: dict[str, int] = {}
    text = re.sub(r"(?:^|[.!?:] )[A-Z](?=[a-z])", lambda first: first[0].lower(), text)
    for clause in CLAUSE_END.split(text):
        denials = list(DENIAL.finditer(clause))
        signs |= dict.fromkeys(content(clause), 1)
        if len(denials) % 2:  # Two cancel, as in "used to hate".
            signs |= dict.fromkeys(content(clause[denials[0].start() :]) or content(clause), -1)
    return dict(list(signs.items())[:MOST_WORDS])


def names_in(text: str, embed: Embedder) -> list[str]:
    words = [w for w in re.findall(r"\w+", text) if w.istitle() and w.lower() not in FUNCTION_WORDS]
    nameness = embed(SOME_NAMES).mean(0) - embed(NOT_NAMES).mean(0)
    return [
        word for word, vector in zip(words, embed(words), strict=True) if vector @ nameness > 0.01
    ]


def user_of(goals: Sequence[str], embed: Embedder) -> str:
    """The name of the person whose goals these are. Empty if they speak as "I", or name nobody."""
    found = (subject(goal, names_in(goal, embed)) for goal in goals)
    owners = (name for goal in goals for name in names_in(goal, embed) if goal.startswith(name))
    return next(filter(None, [*found, *owners]), "")


def subject(text: str, names: Collection[str]) -> str | None:
    """Whom the text is about: the first name or relative to stand before another word.

    "Ann's brother Bo likes" is about Bo, and "my brother likes" about "brother". None: the user.
    """
    for found in re.finditer(
        r"\b(I|me)\b|(?:\b[Mm]y|['’]s) (\w+) (?=[a-z])|^\w+(?=,)|\w+(?= )", text
    ):
        if found[1]:
            return None
        if found[2] in RELATIVES or found[0] in names:
            return found[2] or found[0]
    return None


def without(text: str, names: Collection[str]) -> str:
    """The text with the names taken out, so that two texts are not alike for a name alone."""
    return re.sub(
        r"(\w+)(?:['’]s\b)?", lambda word: "" if word[1] in names else word[0], text
    ).strip()
