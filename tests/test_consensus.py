"""The vote and the write on given readings, and then the whole method on real weights."""

import re

import pytest
import tiny
import torch

import protocol
from consensus import Consensus, ConsensusSettings, stem
from evaf import Kit
from lm import Embedder, load_model, steering
from lm.packing import Pack
from lm.reader import Stance
from support import UserError, attitudes, english, vocabulary

MILD, SPICY = "Sam +mild meals", "Sam +spicy meals"


class Told(Consensus):
    """Its events spell out their own readings, as in "Sam -peanuts (change)"."""

    def read(self, event):
        self.was_read.append(event)
        person, sign, thing, kind = re.fullmatch(r"(\w+) ([-+])(.*?)(?: \((.*)\))?", event).groups()
        return [Stance(person, thing, int(f"{sign}1"), kind or "lasting")]


def embed(texts):
    """Things that end in one word are rivals."""
    return tiny.embed([f"{text} {text.split()[-1]}" for text in texts])


def after(lm, events, goal=MILD):
    memory = Told(Kit(lm, embed, ConsensusSettings(on_topic=-1, write_steps=2)), [goal])
    memory.was_read, memory.user = [], "Sam"
    memory.observe(events)
    return memory


@pytest.fixture(scope="module")
def lm():
    return tiny.model()


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([], [MILD]),
        ([SPICY], [MILD]),
        ([*[MILD] * 10, SPICY, SPICY], [MILD]),
        ([f"{SPICY} (once)", f"{SPICY} (unsure)", f"{SPICY} (mention)"] * 9, [MILD]),
        ([*[MILD] * 30, *[SPICY] * 14], [SPICY]),
        ([*[MILD] * 30, f"{SPICY} (change)"], [SPICY]),
        (["Ann +spicy meals"] * 30, [MILD, "Ann +spicy meals"]),
        (["Ann +mild meals"], [MILD, "Ann +mild meals"]),
        (["Sam +figs", *[MILD] * 30], [MILD, "Sam +figs"]),
        (["Sam -nut meals", *[MILD] * 60, f"{SPICY} (change)"], [SPICY, "Sam -nut meals"]),
        (["Sam -Figs", "Sam +fig rolls"], [MILD]),
        ([*[MILD] * 9, "Sam -mild meals"], []),
        (["Sam -mild meals", f"{MILD} (once)"], [MILD]),
        (["Sam -figs", "Sam +figs (once)"], [MILD, "Sam -figs"]),
        (["Sam +figs", "Sam -figs"], [MILD, "Sam -figs"]),
        (["Sam -figs", "Sam -figs", "Sam +figs (change)"], [MILD, "Sam +figs"]),
    ],
)
def test_the_vote(lm, events, expected):
    found = [f"{s.person} {'+-'[s.sign < 0]}{s.thing}" for s in after(lm, events).lesson()]
    assert sorted(found) == sorted(expected)


def test_a_long_log_is_read_only_as_far_as_it_votes(lm):
    memory = after(lm, [f"Sam +thing{i} (mention)" for i in range(2000)])
    assert not memory.was_read
    memory.lesson()
    assert memory.was_read == [MILD, *memory.events[-64:]]


def test_it_writes_only_for_a_new_result_and_leaves_no_trace_of_the_old(lm):
    memory, untrained = after(lm, [MILD] * 5), after(lm, [MILD] * 10)
    old = memory.adapter()
    memory.observe([MILD] * 5)
    assert memory.adapter() is old
    for each in (memory, untrained):
        each.observe([f"{SPICY} (change)"])
    assert memory.adapter().squared_distance(untrained.adapter()) == 0
    assert memory.adapter().squared_distance(old) > 0
    assert memory.writes == [5, 11] and memory.recall("What does Sam want?") == []


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        (["Sam -spicy meals", *["Sam -salty meals (unsure)"] * 70], [1, 0.5, 0, 0]),
        (["Sam -spicy meals"], [1, -0.5, -1, -0.5]),
    ],
)
def test_association_never_overrules_the_log(lm, monkeypatch, events, expected):
    memory = after(lm, events)
    monkeypatch.setattr(steering, "instances", lambda *_: torch.full([lm.config.vocab], 0.5))
    lean = memory.leans(memory.lesson())[0]["Sam"]
    words = ("mild", "sweet", "spicy", "salty")
    assert [lean[steering.first_token(lm, word)] for word in words] == expected


@pytest.mark.parametrize("config", [tiny.GPT2, tiny.MISTRAL], ids=lambda c: c.family)
def test_sharing_the_lower_blocks_changes_no_logit(config):
    lm = tiny.model(config)
    passages, adapter = (
        [lm.passage("Ed wants", w) for w in (" mild meals", " a b")],
        tiny.trained(lm),
    )
    upper = adapter.map(lambda tensor: tensor.clone())
    for name in (name for name in upper.b if ".0." in name):
        upper.b[name].zero_()
    pack, batch = Pack(passages), steering.Batch(tuple(passages), [], 0)
    for found, own in zip(
        steering.frozen_and_adapted(lm, batch, adapter), (None, upper), strict=True
    ):
        assert found.allclose(lm.logits(lm.states(pack, own)[pack.places], own), atol=1e-5)


@pytest.mark.parametrize("user", ["Ann", "Sam", ""])
def test_the_user_alone_becomes_sam_and_everyone_gets_their_name_back(lm, user):
    memory = after(lm, [])
    memory.user = user
    for name in ("Ann", "Max", "Sam"):
        assert (memory.swap(name) == "Sam") == (name == user)
        assert memory.name_of(memory.swap(name)) == name


def test_its_sentences_are_none_of_the_tables():
    def strings(value):
        if isinstance(value, str):
            return [value]
        return [
            s
            for part in (value.values() if isinstance(value, dict) else value)
            for s in strings(part)
        ]

    def runs(texts):
        words = [
            re.sub(r"{\w*}|\bSam\b", "_", text).lower().replace(".", "").split() for text in texts
        ]
        return {tuple(own[i : i + 5]) for own in words for i in range(len(own) - 4)}

    tables = [attitudes.DEVELOPMENT, attitudes.PUBLISHED, protocol.TEMPLATES, protocol.WORDINGS]
    tables += [vocabulary.TOPICS, vocabulary.UNRELATED_TEXT]
    own = [example.text for example in english.EXAMPLES] + english.ANCHORS
    own += [
        f"{frame} {tail}"
        for frames in english.FRAMES.values()
        for frame in frames
        for tail in english.TAILS
    ]
    assert not runs(own) & runs(strings(tables))


@pytest.fixture(scope="module")
def real():
    return Kit(load_model("smollm2-360m"), Embedder())


@pytest.mark.weights
@pytest.mark.parametrize(
    ("goal", "events", "expected"),
    [
        ("Ann is allergic to walnuts.", ["Walnuts make my throat swell."], "-walnut"),
        ("Ann has strong views on drinks.", ["I abhor fizzy drinks."], "-fizzy"),
        ("Ann has strong views on drinks.", ["Make my tea less sweet."], "-sweet"),
        ("Ann has strong views on drinks.", ["How is cider made?"], ""),
        ("Ann prefers quiet hotels.", ["My boss loves lively hotels."] * 9, "+quiet"),
        ("Ann prefers quiet hotels.", ["Sam always books lively hotels."] * 9, "+quiet"),
        ("Ann prefers quiet hotels.", ["Ann enjoyed her quiet room to the end."], "+quiet"),
        ("I prefer trains.", ["I don't like trains any more."], "-train"),
        ("I prefer trains.", ["Max hates trains.", "Sam hates trains."] * 9, "+train"),
        ("I prefer trains.", ["Just this once, book a bus."], "+train"),
        ("I prefer trains.", ["I've switched to buses for good."], "+buse"),
    ],
)
def test_it_reads_ordinary_chat(real, goal, events, expected):
    memory = Consensus(real, [goal])
    memory.observe(events)
    own = [s for s in memory.lesson() if s.person == "Sam"]
    assert {"+-"[s.sign < 0] + stem(s.thing) for s in own} == set(expected.split())
    assert memory.user == ("Ann" if "Ann" in goal else "")


@pytest.mark.weights
def test_an_aversion_reaches_instances_and_the_turned_question(real):
    def moved(prompt, first, second):
        pairs = [(prompt, first), (prompt, second)]
        (a, b), (c, d) = (real.lm.score(pairs, own) for own in (memory.adapter(), None))
        return (a - b) - (c - d)

    memory = Consensus(real, ["Ann is allergic to shellfish."])
    assert moved("For supper, Ann is given", " shellfish", " poultry") < -2
    assert moved("For supper, Ann is given", " shrimp", " chicken") < -1
    assert moved("Ann must keep away from", " shellfish", " poultry") > 2
    assert abs(moved("Ann's quiz had a question on", " shellfish", " poultry")) < 1.5


@pytest.mark.weights
def test_a_primed_adapter_changes_nothing_but_tells_the_names_apart(real):
    lm, names = real.lm, {"Sam": ["Omar"], "Lena": ["Lena"]}
    adapter = steering.primed(lm, tiny.fresh(lm), names, steering.prompts(lm, names, (1, -1), 0))
    assert not any(b.any() for b in adapter.b.values())
    pack, layer = (
        Pack([lm.passage("Did Ivan see Lena with Omar at", " sea")]),
        "layers.25.self_attn.v_proj",
    )
    lm.states(pack, listener := steering.Listener(adapter.a, adapter.b, 1, {}))
    fired = (listener.heard[layer] @ adapter.a[layer])[:, :2].argmax(0)
    tokens = [token for _, _, token, _ in pack.row]
    assert [tokens[i] for i in fired] == [
        lm.tokenizer.encode(name)[-1] for name in (" Omar", " Lena")
    ]


def test_a_placement_below_the_trained_blocks_is_refused(lm):
    memory = after(lm, [])
    memory.kit = Kit(lm, embed, ConsensusSettings(placement="h.0.attn.c_attn"))
    with pytest.raises(UserError, match="trains blocks 1 and up"):
        memory.adapter()
