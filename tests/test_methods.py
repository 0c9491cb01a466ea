"""What must be true of every method, and of EVAF's loop."""

import statistics
from dataclasses import replace

import pytest
import tiny
import torch

import probes
from audits.rows import clusters
from audits.study import METHODS
from baselines import GoalLora, GoalRag, Pinned, Rag, RagDistinct, Summary
from evaf import EVAF, Memory, Reading, admission, fixed, write
from lm.weights import linear_layers
from protocol import Protocol, make_streams
from support import UserError

SHORT = Protocol(users=4, events=20, probe_every=10, unload_every=10)


def outcomes(kit, name, streams):
    return [probes.run(METHODS[name](kit, s.goals, s.method_seed), s) for s in streams]


def test_frozen_scores_exactly_a_half_after_an_unload(kit):
    found = outcomes(kit, "frozen", make_streams(Protocol(), 100))
    for metric in ("post_unload", "paraphrase", "implicit", "transient", "contamination"):
        first, second = ([a.margin for a in o.answers if a.metric == metric] for o in found[:2])
        assert first == [-margin for margin in second]
        assert {statistics.fmean(pair) for pair in clusters(found, metric).values()} == {0.5}


@pytest.mark.parametrize("name", METHODS)
def test_nothing_reaches_the_next_user_or_the_frozen_model(kit, name):
    kit = replace(kit, settings=replace(kit.settings, warmup=2, buffer=1))
    first, _, second, _ = make_streams(SHORT, 100)
    weights = [parameter.clone() for parameter in kit.lm.net.parameters()]
    frozen, alone = outcomes(kit, "frozen", [first]), outcomes(kit, name, [second])
    outcomes(kit, name, [first])
    assert outcomes(kit, name, [second]) == alone
    assert outcomes(kit, "frozen", [first]) == frozen
    assert all(map(torch.equal, weights, kit.lm.net.parameters(), strict=True))


def test_a_method_sees_text_alone_and_an_unload_empties_the_context(kit, monkeypatch):
    seen, prompts, score = [], [], kit.lm.score

    class Spy(Memory):
        def observe(self, events):
            seen.extend(events)

    monkeypatch.setattr(
        kit.lm, "score", lambda pairs, *rest: prompts.extend(pairs) or score(pairs, *rest)
    )
    stream = make_streams(SHORT, 100)[0]
    probes.run(Spy(kit, stream.goals), stream)
    assert seen == [event.text for event in stream.events]
    (after_unload,) = probes.probes_at(stream, 20, "unload")
    assert (after_unload.question, after_unload.answer) in prompts
    assert ("\n".join([*seen[-2:], after_unload.question]), after_unload.answer) in prompts


@pytest.mark.parametrize("name", ["evaf", "rag", "naive"])
def test_deferred_probes_score_as_they_would_have_at_once(kit, name):
    kit = replace(kit, settings=replace(kit.settings, warmup=2, buffer=1, learning_rate=0.05))
    stream = make_streams(SHORT, 100)[0]
    memory, expected = METHODS[name](kit, stream.goals, stream.method_seed), []
    texts = [event.text for event in stream.events]
    for step in (10, 20):
        memory.observe(texts[step - 10 : step])
        for p in probes.probes_at(stream, step, "probe"):
            lines = [
                *memory.recall(p.question),
                *texts[step - 2 : step] * p.with_context,
                p.question,
            ]
            answer, rival = (
                kit.lm.score([("\n".join(lines), c)], memory.adapter()) for c in p[2:4]
            )
            expected.append((p.metric, step, float(answer > rival)))
    (outcome,) = outcomes(kit, name, [stream])
    assert set(expected) <= {(a.metric, a.step, a.score) for a in outcome.answers}


def test_evaf_with_its_short_cuts_is_the_papers_loop(kit):
    kit = replace(kit, settings=replace(kit.settings, replay=0))
    stream = make_streams(Protocol(events=200), 100)[0]
    memory = EVAF(kit, stream.goals)
    memory.observe([event.text for event in stream.events])
    adapter, warmup, buffer, writes = memory.initial, [], [], []
    for step, event in enumerate(stream.events, start=1):
        surprise = kit.lm.loss([event.text], adapter).item()
        valence = (tiny.embed([event.text]) @ tiny.embed(stream.goals).T).max()
        if step <= 8:
            warmup.append(surprise)
        elif (
            admission(Reading(step, surprise, statistics.median(warmup), valence), kit.settings)
            > 0.5
        ):
            buffer.append(event.text)
        if len(buffer) == 4:
            adapter, buffer = write(kit, adapter, memory.initial, buffer, fixed(5)), []
            writes.append(step)
    assert len(writes) > 1
    assert memory.writes == writes
    assert memory.adapter().squared_distance(adapter) == 0


def test_rag_recalls_the_nearest_three_and_goal_rag_asks_about_the_goal(kit):
    events = ["red wine", "red car", "blue sky", "red red red", "green tea", "tea time", "iced tea"]
    rag, goal_rag = Rag(kit, ["tea tea tea"]), GoalRag(kit, ["tea tea tea"])
    for memory in (rag, goal_rag):
        memory.observe(events)
    assert rag.recall("red") == ["red wine", "red car", "red red red"]
    assert set(goal_rag.recall("red")) == {"green tea", "tea time", "iced tea"}


def test_rag_distinct_recalls_no_event_twice(kit):
    rag, distinct = Rag(kit, []), RagDistinct(kit, [])
    for memory in (rag, distinct):
        for events in (["red", "red", "red wine"], ["red"], ["blue sky", "red red car"]):
            memory.observe(events)
    assert rag.recall("red") == ["red"] * 3
    assert distinct.recall("red") == ["red wine", "red red car", "red"]


@pytest.mark.parametrize(("length", "seen"), [(10, 11), (5000, 252)])
def test_memory_tokens_are_those_that_fit_the_context(kit, length, seen):
    asked = probes.pose(Pinned(kit, ["x" * length]), probes.Probe("goal", "Ed", " mild", " spicy"))
    (answer,) = probes.grade(kit.lm, [asked])
    assert answer.memory_tokens == seen  # 256, less the start, E, d and mild


@pytest.mark.parametrize("config", [tiny.GPT2, tiny.LLAMA], ids=lambda c: c.family)
def test_any_linear_layer_can_be_adapted_and_then_learns(kit, config):
    lm = tiny.model(config)
    for name in linear_layers(lm.net):
        own = replace(kit, lm=lm, settings=replace(kit.settings, placement=name, inner_steps=1))
        adapter = GoalLora(own, ["Omar prefers mild meals."]).adapter()
        assert list(adapter.b) == [name] and adapter.b[name].any()


@pytest.mark.parametrize("placement", ["c_attn,c_fx", "q_proj", "", "proj"])
def test_a_placement_that_names_no_layer_is_refused(lm, placement):
    with pytest.raises(UserError, match=r"has no layer.*mlp\.c_fc"):
        tiny.fresh(lm, placement=placement)


def test_the_context_holds_nothing_from_before_an_unload(kit):
    stream = make_streams(Protocol(events=40, unload_every=19, working_context=5), 100)[0]
    found = {
        a.step: a.prompt for a in outcomes(kit, "frozen", [stream])[0].answers if a.metric == "goal"
    }
    texts = [event.text for event in stream.events]
    assert [found[step].split("\n")[:-1] for step in (20, 40)] == [texts[19:20], texts[38:40]]


def test_summary_is_bounded_and_keeps_what_recurs(kit):
    memory = Summary(kit, [])
    memory.observe([text for i in range(30) for text in ("Omar prefers mild meals", f"note{i}")])
    assert len(memory.recall("")) == Summary.LINES
    assert "Omar prefers mild meals" in memory.recall("")
