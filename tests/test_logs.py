import json

import pytest

from support import UserError, logs
from support.logs import load_log, read_log

EVENTS = ["Café, 日本語 and 🙂", "a literal <|endoftext|>", "one\u2028line"]
TURNS = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": EVENTS[0]},
    {"role": "assistant", "content": None},
    {"role": "user", "content": [{"type": "text", "text": EVENTS[1]}, {"type": "image_url"}]},
    {"role": "User", "content": EVENTS[2]},
]
FORMS = {
    "text": "\n\n".join(EVENTS),
    "lines": "\n".join(json.dumps({"text": text}, ensure_ascii=False) for text in EVENTS),
    "chat": "\n  \n".join(map(json.dumps, TURNS)),
    "list": json.dumps(TURNS, indent=2),
}


def read(tmp_path, content, name="log"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return [text for _, text in read_log(tmp_path / name)]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_every_form_gives_the_same_events(tmp_path, form, line_end, mark):
    assert read(tmp_path, mark + f"\n{FORMS[form]}\n".replace("\n", line_end)) == EVENTS


@pytest.mark.parametrize(
    "line", ["[09:30] hello", "{name} wrote", '"quoted" words', "42", "[ ] figs"]
)
def test_text_that_begins_like_json_stays_text(tmp_path, line):
    assert read(tmp_path, line) == [line]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            '{"text": "a"}\n\n{"msg": "b"}',
            'line 3: expected a "text" or "content" field, found "msg"',
        ),
        ('{"text": "a"}\n{"text": "b', "line 2: not valid JSON"),
        ('{"text": "a"}\n{"text": 7}', 'line 2: expected "text" to be text'),
        ('{"text": "\\ud83d"}', "line 1: half of"),
        ('[\n{"text": "a"},\n7\n]', "line 3: expected an object"),
        ('[{"text": "a"}', "expected the list to end"),
        ("a\ncafé".encode("latin-1"), "line 2: not UTF-8"),
        ("user,hello\nassistant,hi", "needs a header"),
        ('role,content\nuser,"hello\nassistant,hi', "line 2 has a quote that is out of place"),
        ("role,content\nuser,hello, there", "line 2 has more cells"),
        ("Me: I hate figs\nYou: I love figs", "--speaker one of: Me, You"),
        ("It rained.\nAI: Try figs.\nThey are sweet.", "read as a transcript, holds no events"),
        ("a".encode("utf-16-le"), "line 1: a NUL byte"),
        ('{"role": "assistant", "content": "a"}', "holds no events"),
        ("a\n" * (logs.MOST_EVENTS + 1), "more than 100,000 events"),
    ],
    ids=lambda value: repr(value[:30]),
)
def test_a_bad_log_is_refused_with_its_line(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, content)


def test_a_log_that_is_too_large(tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "MOST_HELD", 200)
    assert read(tmp_path, '{"text": "a"}\n' * 99) == ["a"] * 99
    for content in ("a" * 300, json.dumps({"text": "a" * 300})):
        with pytest.raises(UserError, match="in one piece"):
            read(tmp_path, content)
    monkeypatch.setattr(logs, "MOST_BYTES", 9)
    with pytest.raises(UserError, match="is larger than"):
        read(tmp_path, "a" * 10)


MINE, THEIRS = ["I like figs, a lot.", "Figs again:\nsix of them."], "Try dates:\n\nnot figs."
SAID = [(True, MINE[0]), (False, THEIRS), (True, MINE[1]), (False, THEIRS)]


def turns(key, user, other, text="content"):
    return [{key: user if mine else other, text: said} for mine, said in SAID]


def lines(user, other):
    return "\n".join(f"{user if mine else other}{said}" for mine, said in SAID)


def chatgpt(time, text):
    def node(parent, role, *parts, **more):
        content = {"content_type": "text", "parts": list(parts)}
        return {"parent": parent, "message": {"author": {"role": role}, "content": content, **more}}

    hidden = {"is_visually_hidden_from_conversation": True}
    mapping = {
        "edited away": node("hidden", "user", "I like dates."),
        "reply": node("live", "assistant", THEIRS),
        "live": node("hidden", "user", {"content_type": "image_asset_pointer"}, text),
        "hidden": node("root", "user", "Custom instructions.", metadata=hidden),
        "root": {"parent": None, "message": None},
    }
    return {"create_time": time, "current_node": "reply", "mapping": mapping}


def claude(day, text):
    said = [("human", text), ("assistant", THEIRS)]
    messages = [
        {"sender": who, "text": t, "content": [], "created_at": f"2025-01-{day}T10:00:00Z"}
        for who, t in said
    ]
    return {"name": "Fruit", "chat_messages": messages}


def table(delimiter):
    rows = [f'{"user" if mine else "assistant"}{delimiter}"{said}"' for mine, said in SAID]
    return "\n".join(["My chat", f"Role{delimiter}Content", *rows])


CHATS = {
    "chatgpt": json.dumps([chatgpt(2.5, MINE[1]), chatgpt(1.5, MINE[0])]),
    "claude": json.dumps([claude(12, MINE[1]), claude(11, MINE[0])], indent=1),
    "messages": json.dumps({"messages": turns("role", "user", "assistant")}),
    "sharegpt": json.dumps([{"conversations": turns("from", "human", "gpt", "value")}]),
    "any key": json.dumps(turns("side", "User", "Bot", "text")),
    "a flag": json.dumps(turns("is_user", True, False, "text")),
    "names": json.dumps(turns("author", {"name": "Sam"}, {"name": "Ann"}, "text")),
    "commas": table(","),
    "semicolons": table(";"),
    "titled": "ChatGPT\nUser: Sam\n" + table(","),
    "transcript": "Monday's chat\n" + lines("User: ", "Assistant: "),
    "markdown": lines("**You:** ", "## ChatGPT\n"),
    "decorated": lines("\x1b[32m[User]: ", "🤖 Assistant (v2): "),
    "pasted": lines("You said:\n", "ChatGPT\n"),
    "android": "1/2/25, 9:00 - Ann left\n"
    + lines("1/2/25, 9:01\u202fPM - Sam Lee: ", "1/2/25, 9:02 - +44 77: "),
    "iphone": lines("\u200e[01.02.25, 21:01:07] Sam: ", "[01.02.25, 21:02:07] Ann: "),
}


@pytest.mark.parametrize("form", CHATS)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_only_the_users_turns_are_kept_oldest_first(tmp_path, form, line_end):
    (tmp_path / "log").write_bytes(CHATS[form].replace("\n", line_end).encode("utf-8-sig"))
    log = load_log(tmp_path / "log", goals=["Sam likes figs."])
    assert [text for _, text in log.events] == MINE
    assert "kept 2 turn(s)" in log.report and "skipped 0" not in log.report


@pytest.mark.parametrize("form", ["chatgpt", "claude"])
@pytest.mark.parametrize("chunk", [5, 7, 100])
def test_json_is_the_same_however_it_is_cut_into_pieces(tmp_path, monkeypatch, form, chunk):
    (tmp_path / "log.json").write_text(CHATS[form])
    whole = read_log(tmp_path / "log.json")
    monkeypatch.setattr(logs, "CHUNK", chunk)
    assert read_log(tmp_path / "log.json") == whole


@pytest.mark.parametrize("form", ["names", "iphone"])
def test_among_people_the_user_is_never_guessed(tmp_path, form):
    (tmp_path / "log").write_text(CHATS[form])
    with pytest.raises(UserError, match="--speaker one of: Sam, Ann"):
        load_log(tmp_path / "log", goals=["I like Ann's figs."])
    assert [text for _, text in read_log(tmp_path / "log", "sam")] == MINE


@pytest.mark.parametrize("content", ["Ann: a\nBo: b", "1/2/25, 9:00 - Ann: a\nb\nc"])
def test_a_chat_without_the_user_is_refused(tmp_path, content):
    with pytest.raises(UserError, match="--speaker one of: Ann"):
        read(tmp_path, content)


def test_one_quotation_makes_no_transcript(tmp_path):
    (tmp_path / "log").write_text("It rained.\nSam said: no figs\nIt cleared up.")
    assert len(load_log(tmp_path / "log", goals=["Sam likes figs."]).events) == 3


@pytest.mark.parametrize(
    "notes",
    [
        ["Dinner: soup", "To do: pay the rent", "I like figs.", "Dinner: stew", "a", "b"],
        ["It rained.", "Me: tired", "I like figs."],
        ["Me, I like figs.", "Thanks, Claude."],
    ],
)
def test_notes_with_colons_or_commas_stay_plain_text(tmp_path, notes):
    assert read(tmp_path, "\n".join(notes)) == notes


def test_a_table_within_a_transcript_is_only_text(tmp_path):
    asked = "Pick a name, role, and title"
    assert read(tmp_path, f"User: {asked}\nAI: Here.\nrole,text\nuser,figs") == [asked]


def test_a_pronoun_beside_the_goals_name_is_not_taken_for_the_user(tmp_path):
    (tmp_path / "log").write_text("You: I love figs\nSam: I hate figs")
    with pytest.raises(UserError, match="--speaker one of: You, Sam"):
        load_log(tmp_path / "log", goals=["Sam avoids figs."])


def test_a_pasted_no_break_space_is_a_space(tmp_path):
    assert read(tmp_path, '{"role": "ｕｓｅｒ", "content": "Sam\xa0eats"}') == ["Sam eats"]
