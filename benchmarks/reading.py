"""How well does consensus read chat that it was not developed on?

    python benchmarks/reading.py --model smollm2-360m

Each line of chat.tsv is a kind, a topic, a thing, another thing and a message. The messages are
model-written and model-labelled, and nothing was tuned on them. Each is given alone to a new
memory, and the table counts what the user is then taken to feel about the thing.
"""

import argparse
import csv
import sys
from collections import Counter, defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from consensus import Consensus, stem
from evaf import Kit
from lm import Embedder, device, load_model
from support.tables import markdown

RESULTS = ("wanted", "avoided", "not written", "off topic")


def result(kit: Kit, kind: str, topic: str, thing: str, other: str, message: str) -> str:
    # A change of mind and a one-off request are set against a goal that prefers the other thing.
    goal = f"prefers {other}" if kind in ("change", "once") else f"has strong views on {topic}"
    memory = Consensus(kit, [f"Sam {goal}."])
    memory.observe([message])
    if not any(memory.ledgers):
        return "off topic"
    words = set(map(stem, thing.split())) - set(map(stem, other.split()))
    signs = [s.sign for s in memory.lesson() if s.person == "Sam" and stem(s.thing) in words]
    return "not written" if not signs else "wanted" if signs[0] > 0 else "avoided"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="smollm2-360m")
    parser.add_argument("--dtype", choices=device.DTYPES)
    parser.add_argument("--messages", type=Path, default=Path(__file__).with_name("chat.tsv"))
    args = parser.parse_args()
    kit = Kit(load_model(args.model, None, args.dtype), Embedder())
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for row in csv.reader(
        args.messages.read_text().splitlines(), "excel-tab", quoting=csv.QUOTE_NONE
    ):
        counts[row[0]][result(kit, *row)] += 1
    grid = [[kind, *(str(own[name]) for name in RESULTS)] for kind, own in counts.items()]
    print(markdown([["message", *RESULTS], *grid]))
