import errno
import json
import os
import stat
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

import remember
from journal import split_events
from protocol import Protocol, make_streams
from support import memory_file
from support.scoring import load_model
from support.vocabulary import DISTRACTORS

USER = make_streams(Protocol(events=30), 100)[0]
EVENTS = [event.text for event in USER.events]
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
        Path("log.txt").write_text("\n".join(events), "utf-8")
        models = ["--model", folders["gpt2"], "--embedder", folders["bert"]]
        small = "--rank 4 --write-steps 2 --warmup 2 --buffer 2 --write-threshold 0.2".split()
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
    assert "-> write 2" in trace and EVENTS[-1][:40] in trace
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
    assert run("ask", "Omar wants", "--memory", "m", "--choices", "a", "b").count("%") == 4
    frozen, memory = run("ask", "Omar wants", "--memory", "m").splitlines()
    assert frozen.startswith("frozen: Omar wants") and memory.startswith("memory: Omar wants")


@pytest.mark.parametrize(
    ("more", "flag"),
    [
        ("--on-topic 1", "Lower --on-topic"),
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
    assert memory_file.read(Path("m")).events[0] == odd[0]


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
    assert "has another --goal" in learn(EVENTS, "--goal", "Something else.", status=1)
    assert "is another model" in learn(EVENTS, "--model", folders["llama"], status=1)
    assert "empty one" in run("forget", " ", "--memory", "m", status=1)
    monkeypatch.setattr(os, "fsync", full_disk)
    assert "No space left" in learn(EVENTS[:3], status=1)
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
            lambda p: p.write_bytes(p.read_bytes().replace(b'"version":"1"', b'"version":"2"')),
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


def test_a_version_1_file_opens(run):
    printed = run("show", "--memory", str(Path(__file__).parent / "data" / "version-1.safetensors"))
    assert "consensus on gpt2" in printed and "Sam leans towards:\n  mild" in printed


@pytest.mark.weights
def test_a_version_1_file_answers_and_goes_on_learning(run, ask):
    Path("m").write_bytes((Path(__file__).parent / "data" / "version-1.safetensors").read_bytes())
    assert ask()["memory"]["mild"] > ask()["frozen"]["mild"] + 1
    Path("log.txt").write_text("The bus was late.")
    assert "   13  " in run("learn", "log.txt", "--memory", "m")


def test_forget_matches_text_however_it_was_typed():
    assert split_events(["Zoe\u0308’s café", "other"], "ZOË'S") == (["Zoe\u0308’s café"], ["other"])
