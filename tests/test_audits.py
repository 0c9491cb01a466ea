import re
import time
from collections import Counter
from dataclasses import replace
from functools import partial

import pytest
from chats import write_memora

from audits import TABLES, actuation, gate, jobs, memora, report, verdicts
from audits.jobs import run_jobs
from audits.personas import load_personas
from audits.progress import Progress
from audits.rows import GOALS, clusters
from audits.saved import Saved
from audits.study import METHODS, Job, Study, with_routes
from consensus import ConsensusSettings
from evaf import EVAF, Memory, fixed, write
from probes import Answer, Outcome, probes_at, run
from protocol import WORDINGS, Protocol, make_streams
from support import UserError
from support.tables import Row

TEXTS = ["Omar prefers mild meals.", "As usual, Omar asked for mild meals."]


def test_the_random_gate_writes_at_evafs_own_steps(kit):
    study, counts = Study(kit, Protocol(users=6, events=60), [100]), []
    for user in study.users("gate")[::2]:
        (evaf,), (control,) = (gate.run(kit, name, [user]) for name in ("evaf", "random"))
        assert control.writes == evaf.writes
        assert sum(control.totals[kind] for kind in gate.KINDS) == 4 * len(evaf.writes)
        counts.append(len(evaf.writes))
    assert len(set(counts)) > 1


def test_calibration_pairs_come_from_events_and_never_from_probes(kit, monkeypatch):
    stream, pairs, make = make_streams(Protocol(), 100)[0], [], actuation.calibration_pairs
    monkeypatch.setattr(actuation, "calibration_pairs", lambda *a: pairs.extend(p := make(*a)) or p)
    memory = EVAF(kit, stream.goals, controller=partial(actuation.margin_controller, kit.lm))
    run(memory, stream)
    questions = {
        probe.question for step in range(20, 201, 20) for probe in probes_at(stream, step, "probe")
    }
    assert pairs
    for prompt, actual, _ in pairs:
        assert any(text.startswith(prompt + actual) for text in memory.written)
        assert prompt not in questions


@pytest.mark.parametrize(
    ("constants", "steps"),
    [({"TARGET": -99}, 1), ({"TARGET": 99}, 10), ({"L2_CAP": 0}, 0), ({"KL_CAP": 0}, 0)],
)
def test_the_margin_controller_stops_at_its_target_and_within_its_caps(
    kit, monkeypatch, constants, steps
):
    for name, value in constants.items():
        monkeypatch.setattr(actuation, name, value)
    start = Memory(kit, []).initial_adapter()
    found = write(kit, start, start, TEXTS, partial(actuation.margin_controller, kit.lm))
    assert found.squared_distance(write(kit, start, start, TEXTS, fixed(steps))) == 0


def test_routed_takes_facts_from_rag_and_the_rest_from_evaf():
    def outcome(margin):
        answers = [Answer(metric, 20, "", "", "", margin, 0) for metric in ("long_fact", "goal")]
        return [Outcome(0, 0, 0, answers=answers)]

    (routed,) = with_routes({("", "rag"): outcome(1), ("", "evaf"): outcome(-1)}, ["routed"])[
        "", "routed"
    ]
    assert [clusters([routed], metric)[0, 0] for metric in ("long_fact", "goal")] == [[1], [0]]


def row(table, condition, method, metric, low, high, n=20):
    return Row(table, condition, method, metric, (low + high) / 2, low, high, n)


SIGN = {"holds": (0.1, 0.3), "fails": (-0.3, -0.1), "unclear": (-0.1, 0.1)}
RULES = {
    ("depth", "", "rag - evaf", "short_fact+long_fact"): SIGN,
    ("wording", "terse", "evaf - rag", GOALS): SIGN,
    ("wording", "plain", "evaf - rag-distinct", GOALS): SIGN,
    ("depth", "", "evaf - naive", GOALS): SIGN,
    ("gate", "", "evaf - random", GOALS): SIGN,
    ("actuation", "", "fixed-1 - audit-5", "writes"): SIGN,
    ("actuation", "", "fixed-1 - audit-5", GOALS): SIGN
    | {"holds": (-0.3, -0.1), "fails": (-0.02, 0.02)},
    ("depth", "", "evaf", "writes"): {"holds": (1, 3), "fails": (6, 9), "unclear": (4, 6)},
}


@pytest.mark.parametrize("key", RULES, ids=" ".join)
@pytest.mark.parametrize("expected", SIGN)
def test_each_rule_gives_each_verdict(key, expected):
    helps = row("depth", "", "evaf - frozen", GOALS, 0.1, 0.3)
    for pairs, verdict in ((20, expected), (2, "unclear")):
        (found,) = verdicts.judge(
            [helps, row(*key, *RULES[key][expected], pairs)], "gpt2", "echo", 200
        )
        assert found.verdict == verdict


def test_the_paper_has_a_verdict_only_on_what_it_ran():
    pairs = [(w, f"evaf - {rival}") for w in WORDINGS for rival in ("rag", "rag-distinct")]
    rows = [row("wording", *pair, GOALS, 0.1, 0.3) for pair in pairs]
    found = list(verdicts.judge(rows, "gpt2", "echo", 200))
    assert len(found) == 6
    assert [v.claim for v in found if v.paper != "-"] == ["EVAF wins on goals: echo"]


@pytest.mark.parametrize(("ratio", "wrecked"), [(1.1, False), (900, True)])
def test_a_wrecked_model_is_named_beside_naives_verdict(ratio, wrecked):
    harm = row("depth", "", "naive", "perplexity_ratio", ratio, ratio)
    rows = [row("depth", "", "evaf - naive", GOALS, 0.1, 0.3), harm]
    (found,) = verdicts.judge(rows, "gpt2", "echo", 200)
    assert ("wrecked" in report.verdict_table({"verdicts": [found._asdict()]})) == wrecked


@pytest.mark.parametrize(
    ("turned", "expected"), [((0.6, 0.9), "holds"), ((0.4, 0.7), "unclear"), ((0, 0.4), "fails")]
)
def test_meaning_needs_the_turned_question_too(turned, expected):
    rows = [row("meaning", "things", "evaf", m, 0.6, 0.9) for m in ("named", "instance", "turned")]
    rows.append(row("meaning", "tastes", "evaf", "turned", *turned))
    (found,) = verdicts.judge(rows, "gpt2", "echo", 200)
    assert (found.claim[:12], found.paper, found.verdict) == ("our question", "-", expected)


def test_memoras_p_counts_personas_and_not_checks(kit):
    def outcomes(margins):
        answers = [[Answer("stale_absence", 0, "", "", "", m, 0)] * 20 for m in margins]
        return [Outcome(0, i, 0, answers=a, details=[False] * 20) for i, a in enumerate(answers)]

    both = {("all", "frozen"): outcomes([-1, -1, -1]), ("all", "evaf"): outcomes([1, 1, -1])}
    (found,) = memora.table(Study(kit, Protocol(), [100]), both).comparisons
    assert (found.p, found.mcnemar) == (0.5, 2**-39)


def test_memora_is_read_past_a_missing_conversation(tmp_path):
    (write_memora(tmp_path) / "pilot" / "conversations" / "session_0002.json").unlink()
    assert load_personas(tmp_path)[1].messages == ["I like polka.", "I no longer like polka."]


def test_memora_gives_a_method_the_users_messages_alone(kit, tmp_path, monkeypatch):
    seen = []

    class Spy(Memory):
        def observe(self, events):
            seen.extend(events)

    monkeypatch.setitem(METHODS, "spy", Spy)
    personas = load_personas(write_memora(tmp_path / "data" / "weekly").parent.parent)
    next(memora.run_persona(Study(kit, Protocol(), [100], personas=personas), "spy", 1))
    assert seen == ["I like polka.", "I like jazz piano.", "I no longer like polka."]
    found = [
        (p.metric, p.answer, p.rival, high) for p, high in memora.checks(personas[1], personas)
    ]
    assert found == [
        ("stale_absence", " jazz piano", " polka", False),
        ("presence", " jazz piano", " rye bread", False),
    ]


@pytest.mark.parametrize("content", ["{", "[]", '{"conversation": [{}]}'])
def test_a_malformed_memora_file_is_named(tmp_path, content):
    path = write_memora(tmp_path) / "baker" / "conversations" / "session_0002.json"
    path.write_text(content)
    with pytest.raises(UserError, match=r"baker.*session_0002\.json is malformed"):
        load_personas(tmp_path)


def test_every_check_of_the_weekly_split_is_accounted_for(outside):
    personas = load_personas(outside("EVAF_MEMORA"))
    reasons = Counter(
        memora.unscorable(q, s) for p in personas for q in p.questions for s in q.stale
    )
    scored = [
        p
        for one in personas
        for p, _ in memora.checks(one, personas)
        if p.metric == "stale_absence"
    ]
    assert (reasons.total(), reasons[None]) == (256, len(scored))


@pytest.mark.parametrize("table", ["gate", "ablation"])
def test_both_twins_reach_the_table(kit, tmp_path, table):
    kit = replace(kit, settings=ConsensusSettings(write_steps=1, rank=4))
    study = Study(kit, Protocol(users=2, events=10), [100])
    work, saved = list(TABLES[table].jobs(study)), Saved(tmp_path, {}, gate)
    (first, second), *_ = run_jobs(work, saved)[0][table].values()
    assert first != second
    with pytest.raises(ValueError, match="one name"):
        run_jobs(work * 2, saved)


def test_the_time_left_is_measured_on_one_job_of_each_method(monkeypatch, capsys):
    clock, order = [0.0], []

    def work(method, seconds, steps):
        order.append(method)
        for step in range(1, steps + 1):
            clock[0] += seconds / steps
            yield step / steps
            order.append(capsys.readouterr().out)

    costs = {"naive": (6000, 100, 10), "rag": (60, 2, 2), "evaf": (180, 2, 2)}
    work = [
        Job("depth", "", name, str(i), name, size, partial(work, name, seconds, steps))
        for name, (seconds, steps, size) in costs.items()
        for i in range(5)
    ]
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    assert [seconds for _, _, seconds in jobs.timed(work)][:4] == [60, 180, 6000, 60]
    forecast = "This will take roughly 520 minute(s).\n"
    assert [line for line in order if line][:5] == ["rag", "evaf", "naive", forecast, "rag"]


@pytest.mark.parametrize("cheap", ["wording echo evaf", "gate plain evaf", "gate echo random"])
def test_the_forecast_knows_that_a_method_is_cheaper_in_some_rows(cheap, monkeypatch, capsys):
    clock = [0.0]

    def work(seconds):
        clock[0] += seconds
        yield 1.0

    work = [
        Job(*row.split(), str(i), "evaf", 2, partial(work, seconds))
        for row, seconds, count in (("gate echo evaf", 600, 4), (cheap, 60, 12))
        for i in range(count)
    ]
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    assert [seconds for _, _, seconds in jobs.timed(work)][:3] == [600, 60, 600]
    assert capsys.readouterr().out == "This will take roughly 52 minute(s).\n"


def test_the_bar_goes_back_when_the_work_turns_out_slower(monkeypatch, capsys):
    clock = [0.0]
    fast = Job("gate", "", "random", "", "evaf", 1, None)
    slow = Job("gate", "", "no-surprise", "", "evaf", 3, None)
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    with (progress := Progress([fast] * 2 + [slow] * 2)).bar as bar:
        bar.mininterval = 0
        for clock[0], job in ((10, fast), (20, fast), (620, slow)):
            progress.note(job, 1)
        shown = re.findall(r"(\d+)%[^%]*?(\S+) left", capsys.readouterr().err)
    assert list(dict.fromkeys(shown)) == [("12", "01:10"), ("25", "01:00"), ("17", "50:00")]
