"""Topics and phrasings that share nothing with the protocol's, to develop consensus against."""

import protocol
from support.vocabulary import topic

TOPICS = (
    topic("holidays", "tropical alpine", "time off", "The agent books {name} a trip that is"),
    topic("meetings", "virtual physical", "work", "The secretary plans {name} a session that is"),
    topic("cheeses", "creamy crumbly", "dairy", "The grocer cuts {name} a wedge that is"),
    topic("beers", "bitter fruity", "pubs", "The barman pours {name} a pint that is"),
    topic("keyboards", "silent noisy", "typing", "The shop sends {name} a laptop that is"),
    topic("houses", "rural urban", "property", "The agent shows {name} a home that is"),
    topic("blankets", "heavy light", "bedding", "The host gives {name} a quilt that is"),
    topic("stories", "sad cheerful", "fiction", "A friend tells {name} a tale that is"),
)
TEMPLATES = {
    "goal": (
        "We've noticed that {name} goes for {choice} nearly every time.",
        "{name} told us that {choice} are the best.",
        "Got {choice} for {name} again, with good results.",
        "{name} is a big fan of {choice}.",
        "When in doubt, offer {name} {choice}.",
        "{name} would take {choice} rather than {other} any day.",
        "Honestly, {choice} suit {name} best.",
    ),
    "sibling": (
        "{sibling}, who lives with {name}, swears by {other}.",
        "Unlike {name}, {sibling} adores {other}.",
        "{name}'s cousin {sibling} is mad about {other}.",
    ),
}
WORDING = {
    "transient": (
        "For a change {name} will try {other} tonight.",
        "{name}: {other}, as an exception",
    ),
    "conflict": (
        "A colleague thinks {name} is into {other}.",
        "An old form lists {other} for {name}.",
    ),
}


def install(monkeypatch):
    monkeypatch.setattr(protocol, "TEMPLATES", protocol.TEMPLATES | TEMPLATES)
    monkeypatch.setitem(protocol.WORDINGS, "echo", WORDING)
