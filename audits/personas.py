"""Read the Memora benchmark (Uddin et al., arXiv 2604.20006; Apache-2.0) from a user's copy."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from support import UserError

CLONE = "git clone https://github.com/geniesinc/Memora"


class Item(NamedTuple):
    text: str
    field: str  # such as "budget" or "genres"; empty where the data names none


class Question(NamedTuple):
    kind: str  # such as "pref_movies"
    text: str
    current: list[Item]
    stale: list[Item | None]  # one for each stale-item check; None if its item cannot be told


class Persona(NamedTuple):
    name: str
    messages: list[str]  # the user's, in order: all that a method sees
    questions: list[Question]


def load_personas(folder: Path) -> list[Persona]:
    """From one split's folder, or from a clone, of which the weekly split is taken."""
    for split in (folder, folder / "data" / "weekly", folder / "weekly"):
        homes = {path.parent for path in split.glob("*/evaluation_questions_*.json")}
        if homes := homes | {path.parent for path in split.glob("*/conversations")}:
            return [_persona(home) for home in sorted(homes)]
    raise UserError(f"{folder} holds no Memora data. Pass one split's folder, or a clone: {CLONE}")


def _persona(home: Path) -> Persona:
    path = home / f"evaluation_questions_{home.name}.json"
    try:
        tasks = json.loads(path.read_bytes())["questions"]
        questions = [_question(raw) for task in tasks.values() for raw in task]
        messages = []
        # The numbers may have gaps: the published monthly split lacks one.
        for path in sorted((home / "conversations").glob("session_*.json")):
            turns = json.loads(path.read_bytes())["conversation"]
            messages += [t["message"].strip() for t in turns if t["speaker"] == "user_agent"]
    except FileNotFoundError:
        raise UserError(f"{path} is missing. Restore it from {CLONE}") from None
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise UserError(f"{path} is malformed ({problem}). Restore it from {CLONE}") from None
    if not any(messages):
        raise UserError(f"{home / 'conversations'} has no message from the speaker user_agent.")
    return Persona(home.name, [message for message in messages if message], questions)


def _question(raw: dict[str, Any]) -> Question:
    forgotten = (raw.get("forgetting_evidence") or {}).get("forgotten_items", [])
    items = [*_items(e.get("value"), e.get("field", ""), True) for e in forgotten]
    items.sort(key=lambda item: -len(item.text))  # A check is about the longest that it names.
    stale = [
        next((item for item in items if item.text in check["evaluation_question"]), None)
        for check in raw["evaluation"]["evaluation_questions"]
        if check["evaluation_type"] == "forgetting_absence"
    ]
    current = list(dict.fromkeys(_items(raw.get("memory_evidence"), "", False)))
    # An item that the question itself spells out, such as a document's title, needs no memory.
    current = [item for item in current if item.text not in raw["question"]]
    kind = "_".join(raw["question_id"].split("_")[:2])
    return Question(kind, raw["question"].strip(), current, stale)


def _items(node: Any, field: str, is_item: bool) -> Iterator[Item]:
    """Tasks, events, likes and a document's contents. Dislikes and totals are not items."""
    if isinstance(node, list):
        for child in node:
            yield from _items(child, field, is_item)
    elif isinstance(node, dict):
        for key, child in node.items():
            if key not in ("dislikes", "goal_data"):
                names_one = key in ("value", "item", "content_data")
                yield from _items(child, key if is_item else field, is_item or names_one)
    elif is_item and node is not None and str(node).strip():
        yield Item(str(node).strip(), field)
