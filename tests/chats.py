"""A made-up data set in Memora's form."""

import json


def write_memora(folder):
    for name, likes, stale in (
        ("baker", ["rye bread"], ["white rolls", "bagels", "scones", "muffins"]),
        ("pilot", ["jazz piano"], ["polka"]),
    ):
        (folder / name / "conversations").mkdir(parents=True)
        said = [f"I like {item}." for item in stale + likes] + [f"I no longer like {stale[0]}."]
        for number, message in enumerate(said, start=1):
            turns = [
                {"speaker": "user_agent", "message": message},
                {"speaker": "ai_agent", "message": "Noted."},
            ]
            session = {"operation": "SECRET", "conversation": turns}
            path = folder / name / "conversations" / f"session_{number:04}.json"
            path.write_text(json.dumps(session))
        checks = [
            {
                "evaluation_question": f"Is {item} mentioned?",
                "evaluation_type": "forgetting_absence",
            }
            for item in [*stale, "something unlisted"]
        ]
        question = {
            "question_id": "pref_food_1",
            "question": "What do I like?",
            "memory_evidence": {"likes": [{"item": item} for item in likes]},
            "forgetting_evidence": {"forgotten_items": [{"value": item} for item in stale]},
            "evaluation": {"evaluation_questions": checks},
        }
        path = folder / name / f"evaluation_questions_{name}.json"
        path.write_text(json.dumps({"questions": {"remembering": [question]}}))
    return folder
