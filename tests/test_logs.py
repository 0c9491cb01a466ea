import json

import pytest

from support import logs
from support.errors import UserError
from support.logs import read_log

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


@pytest.mark.parametrize("line", ["[09:30] hello", "{name} wrote", '"quoted" words', "42"])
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
        ("a".encode("utf-16-le"), "line 1: a NUL byte"),
        ('{"role": "assistant", "content": "a"}', "holds no events"),
        ("a\n" * (logs.MOST_EVENTS + 1), "more than 100,000 events"),
    ],
    ids=lambda value: repr(value[:30]),
)
def test_a_bad_log_is_refused_with_its_line(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, content)


def test_a_log_that_is_too_large(tmp_path):
    with pytest.raises(UserError, match="larger than 50 MB"):
        read(tmp_path, bytes(logs.MOST_BYTES + 1))


def test_a_pasted_no_break_space_is_a_space(tmp_path):
    assert read(tmp_path, '{"role": "ｕｓｅｒ", "content": "Sam\xa0eats"}') == ["Sam eats"]
