import errno
import json
import os
import shutil
import stat
from pathlib import Path

import pytest
import tiny
import torch
from safetensors import safe_open
from safetensors.torch import save_file

import remember
from journal import Journal, file, history
from lm import load_model
from protocol import Protocol, make_streams
from support import UserError
from support.vocabulary import DISTRACTORS

USER = make_streams(Protocol(events=30), 100)[0]
EVENTS = [event.text for event in USER.events]
VERSION_1 = Path(__file__).parent / "data" / "version-1.safetensors"
METHODS = pytest.mark.parametrize("method", ["consensus", "evaf"])


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def command(*arguments, status=0):
        assert remember.main(list(arguments)) == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return command


@pytest.fixture
def learn(run, folders):
    def command(events, *more, memory="m", status=0):
        Path("log.txt").write_text("\n".join(events))
        models = ["--model", folders["gpt2"], "--embedder", folders["bert"]]
        small = (
            "--sure 0 --rank 4 --write-steps 2 --warmup 2 --buffer 2 --write-threshold 0.2".split()
        )
        goal = ["--goal", *USER.goals]
        return run(
            "learn", "log.txt", "--memory", memory, *goal, *models, *small, *more, status=status
        )

    return command


@pytest.fixture
def ask(run):
    def scores(memory="m"):
        choices = ["--choices", "mild", "very spicy", "--json"]
        return json.loads(run("ask", "Omar wants", "--memory", memory, *choices))

    return scores


@METHODS
def test_a_log_learned_in_two_parts_ends_the_same(learn, ask, run, method):
    trace = learn(EVENTS, "--method", method, memory="whole")
    assert ("-> write 2" if method == "evaf" else "on topic") in trace and EVENTS[-1][:40] in trace
    learn(EVENTS[:13], "--method", method)
    Path("rest.txt").write_text("\n".join(EVENTS[13:]))
    run("learn", "rest.txt", "--memory", "m")  # The goals and settings come from the memory.
    assert ask() == ask("whole")
    assert ask()["memory"] != ask()["frozen"]
    assert run("show", "--memory", "m") == run("show", "--memory", "whole")


@METHODS
def test_forgetting_equals_never_having_seen(learn, ask, run, method):
    secret = f"{USER.name} always chooses Zanzibar."
    learn([*EVENTS[:3], secret, *EVENTS[3:]], "--method", method)
    learn(EVENTS, "--method", method, memory="never")
    assert b"Zanzibar" in Path("m").read_bytes()
    assert f"removed: {secret}" in run("forget", "ZANZIBAR", "--memory", "m")
    assert ask() == ask("never")
    assert b"anzibar" not in Path("m").read_bytes()
    assert "nothing was changed" in run("forget", "Zanzibar", "--memory", "m")


def test_ask_scores_a_space_and_the_choice(learn, ask, run, folders):
    learn(EVENTS[:5])
    expected = load_model(folders["gpt2"]).score(
        [("Omar wants", " mild"), ("Omar wants", " very spicy")]
    )
    assert list(ask()["frozen"].values()) == pytest.approx(expected)
    alone = run(
        "ask", "Omar wants", "--model", folders["gpt2"], "--choices", "mild", "very spicy", "--json"
    )
    assert json.loads(alone) == {"frozen": ask()["frozen"]}
    assert run("ask", "Omar wants", "--memory", "m", "--choices", "a", "b").count("%") == 6
    lines = run("ask", "Omar wants", "--memory", "m").splitlines()
    assert [line[:18] for line in lines] == [
        f"{s}: Omar wants" for s in ("frozen", "pinned", "memory")
    ]
    assert run("ask", "Omar wants ", "--memory", "m").splitlines() == lines
    pinned = load_model(folders["gpt2"]).score([(f"{USER.goals[0]}\nOmar wants", " mild")])
    assert [ask()["pinned"]["mild"]] == pytest.approx(pinned)
    assert Journal.open("m").choose("Omar wants ", ["mild", "very spicy"]) == ask()


@pytest.mark.parametrize(
    ("more", "flag"),
    [
        ("--on-topic 1 --sure 9", "Lower --on-topic"),
        ("--sure 9", "Lower --sure"),
        ("--method evaf --warmup 99", "Lower --warmup"),
        ("--method evaf --buffer 99", "Lower --buffer"),
        ("--method evaf --valence-threshold 1 --write-threshold 0.6", "Lower --valence-threshold"),
    ],
)
def test_it_says_why_nothing_was_written(learn, more, flag):
    printed = learn(DISTRACTORS[:9], *more.split())
    assert flag in printed and "Nearest miss" in printed


def test_odd_text_stays_text_and_cannot_drive_the_terminal(learn, run):
    odd = ["café 日本語 🙂 <|endoftext|>", "red \x1b[31m\x07 text", "word " * 999]
    printed = learn(odd, "--on-topic", "-1") + run("show", "--memory", "m")
    assert "1 event(s) were cut" in printed and odd[0] in printed and r"\x1b[31m\x07" in printed
    assert "\x1b" not in printed + run("forget", "red", "--memory", "m")
    assert file.read(Path("m")).events[0] == odd[0]


@pytest.mark.skipif(os.name == "nt", reason="Windows has no mode bits")
def test_only_the_owner_can_read_a_memory(learn):
    learn(EVENTS[:3])
    assert stat.S_IMODE(Path("m").stat().st_mode) == 0o600


def test_a_failure_leaves_the_memory_whole(learn, run, folders, monkeypatch):
    def full_disk(handle):
        raise OSError(errno.ENOSPC, "No space left on device")

    learn(EVENTS[:3])
    before = Path("m").read_bytes()
    assert "line 2" in learn(['{"text": "a"}', "{"], status=1)
    assert "has another --method" in learn(EVENTS, "--method", "evaf", status=1)
    assert "reads English only" in learn(EVENTS, "--goal", "我喜欢清淡的饭菜。", status=1)
    assert "is another model" in learn(EVENTS, "--model", folders["llama"], status=1)
    assert "empty one" in run("forget", " ", "--memory", "m", status=1)
    monkeypatch.setattr(os, "fsync", full_disk)
    assert "No space left" in learn(EVENTS[:5], status=1)
    assert Path("m").read_bytes() == before
    assert not list(Path().glob("*.tmp"))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_text("my thesis"), "not a memory"),
        (lambda path: save_file({"weight": torch.ones(1)}, path), "not a memory"),
        (lambda path: path.write_bytes(path.read_bytes()[:-9]), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:-1] + b"?"), "checksum"),
        (
            lambda p: p.write_bytes(p.read_bytes().replace(b'"version":"2"', b'"version":"3"')),
            "newer",
        ),
    ],
)
def test_a_file_that_cannot_be_used_is_named_and_never_overwritten(learn, spoil, message):
    learn(EVENTS[:3], memory="sam")
    spoil(Path("sam"))
    before, error = Path("sam").read_bytes(), learn(EVENTS[:3], memory="sam", status=1)
    assert error.startswith("error: sam ") and message in error
    assert Path("sam").read_bytes() == before


def test_a_version_1_file_opens_whole_and_its_consensus_adapter_is_not_used(run):
    stored = file.read(VERSION_1)
    assert (stored.goals, len(stored.events)) == (["Sam prefers mild meals."], 12)
    assert (stored.adapter, stored.settings["rank"]) == (None, 1)
    printed = run("show", "--memory", str(VERSION_1))
    assert "consensus on gpt2" in printed and "relearned from its events" in printed


def test_a_version_1_evaf_file_keeps_its_adapter(learn, ask):
    learn(EVENTS, "--method", "evaf")
    expected = ask()
    with safe_open("m", "pt") as old:
        metadata, tensors = old.metadata(), old.get_tensors()
    words = {"goals": USER.goals, "events": EVENTS, "state": {"written": EVENTS[:1]}}
    tensors["words"] = torch.tensor(list(json.dumps(words).encode()), dtype=torch.uint8)
    metadata = {k: v for k, v in metadata.items() if k not in ("checksum", "embedder_weights")}
    metadata["version"] = "1"
    save_file(tensors, "old", metadata | {"checksum": file._checksum(metadata, tensors)})
    assert ask("old") == expected
    assert "1 new event(s)" in learn([*EVENTS, "Rain."], "--method", "evaf", memory="old")
    assert ask("old") == expected and file.read(Path("old")).events == [*EVENTS, "Rain."]


@pytest.mark.weights
def test_a_version_1_file_is_relearned_and_goes_on_learning(run):
    shutil.copyfile(VERSION_1, "m")
    Path("log.txt").write_text("The bus was late.")
    printed = run("learn", "log.txt", "--memory", "m")
    assert "   13  " in printed and "Sam wants: mild meals" in printed
    assert file.read(Path("m")).adapter is not None


@pytest.mark.parametrize(
    ("text", "matches", "spared"),
    [
        (
            "Ann",
            ["ANN's hat", "(ann)", "我和Ann吃饭", "A\u00adn\u200bn"],
            ["planning", "Anna", "Joann"],
        ),
        ("ZOË'S café", ["Zoe\u0308’s\n  café"], ["Zoe's café", "Zoë's cafés"]),
        ("清淡", ["我喜欢清淡的饭菜"], ["我喜欢"]),
        ("เผ็ด", ["ชอบอาหารเผ็ดมาก"], []),
        ("C++", ["I like c++!"], ["abc++", "C"]),
    ],
)
def test_forget_matches_whole_words_as_they_look(text, matches, spared):
    assert list(filter(history.finder(text), matches + spared)) == matches


def test_a_dry_run_lists_and_changes_nothing(learn, run):
    learn(["I like green tea.", "The team had steak instead."])
    before = Path("m").read_bytes()
    assert run("forget", "tea", "--dry-run", "--memory", "m") == "would remove: I like green tea.\n"
    assert Path("m").read_bytes() == before


@METHODS
def test_a_log_learned_again_counts_only_what_is_new(learn, ask, run, method):
    events = [*EVENTS[:9], "I keep it in Zanzibar.", *EVENTS[9:]]
    learn(EVENTS, "--method", method, memory="once")
    learn(events[:20], "--method", method)
    run("forget", "Zanzibar", "--memory", "m")
    for again, new in ((events[:20], 0), (events, 11), (events, 0), (events[:5], 0)):
        assert f"\n{new} new event(s)" in learn(again, "--method", method)
    assert file.read(Path("m")).events == EVENTS
    assert ask() == ask("once")


@pytest.mark.parametrize(
    ("logs", "events", "new"),
    [
        (["a"], "a", ""),
        (["a"], "aa", "a"),
        (["abc"], "bba", "bba"),  # People repeat themselves.
        (["abc"], "zabc", "z"),  # newest first
        (["abcdefghij"], "cdefghijk", "k"),  # It has lost its beginning.
        (["abcdefghij"], "abcdefghXij", "X"),
        (["ab", "xy", "c"], "abcd", "d"),
        (["abcdefgh", "Sabcdefgh"], "xSabcdefgh", "x"),  # It grows twice, newest first.
        (["abcdefghij", "abcdefghijkl"], "efghijklm", "m"),  # No one piece has eight of these.
        (["abc", "Sabc"], "xSabc", "x"),
        (["abc", "abcdefghij"], "xdefx", "xdefx"),
        (["abcd", "xyz", "abcde"], "abcdey", "y"),
    ],
)
def test_what_is_new_in_a_log(logs, events, new):
    learned = []
    for log in [*logs, events]:
        learned.append(history.unseen(log, [p for p, _ in learned], [s for _, s in learned]))
    assert learned[-1][0] == list(new)


def test_what_was_forgotten_stays_out_of_a_log_that_grows_at_its_top(learn, run):
    secret = "I keep it in Zanzibar."
    for top in ([], [secret]):
        learn([*top, *EVENTS[:9]])
    run("forget", "Zanzibar", "--memory", "m")
    learn(["Rain.", secret, *EVENTS[:9]])
    assert file.read(Path("m")).events == [*EVENTS[:9], "Rain."]


def test_the_second_part_of_a_stream_is_all_new():
    for user in make_streams(Protocol(users=20), 100)[::2]:
        texts = [event.text for event in user.events]
        for cut in (7, 13, 100, 190):
            assert history.unseen(texts[cut:], [texts[:cut]], [0]) == (texts[cut:], 1)


def test_a_new_goal_is_added_and_the_memory_relearned(learn, ask):
    learn(EVENTS, "--method", "evaf", "--goal", "Omar likes rain.", memory="both")
    learn(EVENTS, "--method", "evaf")
    learn(EVENTS, "--goal", "Omar likes rain.")
    assert file.read(Path("m")).goals == [*USER.goals, "Omar likes rain."]
    assert ask() == ask("both")


def test_a_moved_embedder_can_be_named_again(learn, run, folders):
    learn(EVENTS[:3], "--embedder", str(shutil.copytree(folders["bert"], "here")))
    Path("here").rename("there")
    Path("more.txt").write_text("Rain.")
    command = ["learn", "more.txt", "--memory", "m"]
    assert "Say where with --embedder" in run(*command, status=1)
    assert "another model" in run(*command, "--embedder", folders["gpt2"], status=1)
    run(*command, "--embedder", "there")
    assert "removed" in run("forget", "rain", "--memory", "m")


def test_save_never_undoes_a_forget_and_clears_a_killed_saves_copy(learn, run):
    learn([*EVENTS[:3], "I keep it in Zanzibar."])
    book = Journal.open("m")
    run("forget", "Zanzibar", "--memory", "m")
    with pytest.raises(UserError, match="changed since it was opened"):
        book.save("m")
    Path(".m.killed00.tmp").write_text("Zanzibar")
    book = Journal.open("m")
    for _ in range(2):
        book.learn(["Rain."])
        book.save("m")
    assert not [p for p in Path().glob("*m*") if b"Zanzibar" in p.read_bytes()]
    assert file.read(Path("m")).events == [*EVENTS[:3], "Rain.", "Rain."]


def test_a_memory_outlives_a_change_to_the_settings_fields(learn):
    learn(EVENTS[:3])
    stored = file.read(Path("m"))
    stored.settings["retired"] = stored.settings.pop("anchor")
    file.write(Path("m"), stored)
    assert "2 new event(s)" in learn(EVENTS[:5], "--anchor", "0.001")


def test_an_event_that_the_embedder_cannot_read_is_never_on_topic(learn):
    assert "1 off topic" in learn(["明天会下雨吗？"], "--on-topic", "-1")
    printed = learn(["a", "b", "明天会下雨吗？"], "--method", "evaf", memory="evaf")
    assert "1 off topic" in printed


@pytest.mark.parametrize("family", ["gpt2", "llama"])
@pytest.mark.parametrize("elsewhere", [False, True])
def test_peft_loads_the_export_and_gets_our_scores(learn, ask, run, folders, family, elsewhere):
    from peft import PeftModel
    from transformers import AutoModelForCausalLM

    layers = {"gpt2": "mlp.c_proj", "llama": "o_proj,lm_head"}[family] if elsewhere else tiny.QKV
    more = ["--model", folders[family], "--learning-rate", "0.05", "--placement", layers]
    learn(EVENTS, "--method", "evaf", *more)
    for _ in range(2):  # An export may replace an export.
        run("export", "out", "--memory", "m")
    assert not [p for p in Path("out").iterdir() if USER.name.encode() in p.read_bytes()]
    base = AutoModelForCausalLM.from_pretrained(folders[family], dtype=torch.float32)
    peer = PeftModel.from_pretrained(base, "out")
    passage = load_model(folders[family]).passage("Omar wants", " very spicy")
    log_probs = peer(torch.tensor([passage.tokens])).logits[0].log_softmax(-1)
    found = sum(
        log_probs[i - 1, token].item()
        for i, token in enumerate(passage.tokens)
        if i >= passage.first
    )
    assert found == pytest.approx(ask()["memory"]["very spicy"], abs=1e-3)
    assert found != pytest.approx(ask()["frozen"]["very spicy"], abs=0.01)
    peer.save_pretrained("theirs")
    assert "holds another adapter" in run("export", "theirs", "--memory", "m", status=1)
    Path("theirs/adapter_model.safetensors").unlink()
    assert "holds another adapter" in run("export", "theirs", "--memory", "m", status=1)


def test_export_refuses_an_untrained_adapter_and_another_model(learn, run, folders):
    learn(EVENTS[:3], "--method", "evaf")
    command = ["export", "out", "--memory", "m"]
    assert "nothing has been written" in run(*command, status=1)
    assert "another model" in run(*command, "--model", folders["llama"], status=1)
    assert not Path("out").exists()
