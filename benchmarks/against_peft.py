"""Time the depth table here and on transformers + PEFT, in turn, at the same precision and threads.

    python benchmarks/against_peft.py --model gpt2 --dtype bfloat16 --json speed.json

Each side runs in a process of its own, so that loading and peak memory are its own too. They
take turns at every measurement, so that a machine whose speed drifts treats both alike.
"""

import argparse
import itertools
import json
import multiprocessing
import statistics
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import probes
from audits.study import METHODS, Study
from benchmarks.gauges import peak_gb, seconds, share_of_the_limit
from evaf import Kit, Memory, Settings, fixed, write
from lm import MINILM, Embedder, load_model
from lm.device import DTYPES, choose_device, describe
from probes import Probe, probes_at
from protocol import Protocol, Stream, make_streams
from support.heap import keep_freed_memory
from support.tables import markdown

SHARED_METHODS = [name for name in METHODS if name != "consensus"]  # The peer has no consensus.
# How far the two sides' log-probabilities may lie apart after one write, in nats on average.
# The peer's bfloat16 keeps nothing in float32, and is itself this far from the truth.
TOLERANCE = {"float32": 0.02, "bfloat16": 1.0}

Figures = dict[str, Any]
UNDER_WAY: dict[str, Iterator[Figures | None]] = {}  # in a side's own process, its measurement


class Ours:
    def __init__(self, args: argparse.Namespace, device: torch.device, protocol: Protocol) -> None:
        self.lm = load_model(args.model, device, args.dtype, fastest=True)  # as run_all.py does
        self.embed = Embedder(args.embedder, device)
        self.study = Study(Kit(self.lm, self.embed), protocol, [args.seed])
        self.reset(0)

    def reset(self, seed: int) -> None:
        self.adapter = self.initial = Memory(self.study.kit, [], seed).initial_adapter()

    def loss(self, texts: list[str]) -> float:
        return -self.lm.score([("", texts[0])], self.adapter, per_token=True)[0]  # not remembered

    def write(self, texts: list[str]) -> None:
        steps = fixed(self.study.kit.settings.inner_steps)
        self.adapter = write(self.study.kit, self.adapter, self.initial, texts, steps)

    def score(self, pairs: list[tuple[str, str]]) -> list[float]:
        return self.lm.score(pairs, self.adapter)

    def run_all(self, method: str, streams: list[Stream], ask: probes.Questions) -> None:
        for job in self.study.compare("depth", {"": streams}, [method], ask):
            list(job.work())


def never_repeating(streams: list[Stream]) -> tuple[list[Stream], probes.Questions]:
    """The same experiment, with a number of its own before every event and every question."""
    numbers = itertools.count()

    def ask(stream: Stream, step: int, stop: str) -> Iterator[Probe]:
        for probe in probes_at(stream, step, stop):
            yield probe._replace(question=f"{next(numbers)}. {probe.question}")

    def numbered(stream: Stream) -> Stream:
        events = [replace(event, text=f"{next(numbers)}. {event.text}") for event in stream.events]
        return replace(stream, events=events)

    return list(map(numbered, streams)), ask


def sample(stream: Stream) -> tuple[list[str], list[tuple[str, str]]]:
    """Some events, and one checkpoint's probes after their working context."""
    events, step = [event.text for event in stream.events], len(stream.events)
    pairs = []
    for probe in probes_at(stream, step, "probe"):
        prompt = "\n".join([*events[-2:] * probe.with_context, probe.question])
        pairs += [(prompt, probe.answer), (prompt, probe.rival)]
    return events, pairs


def measure(args: argparse.Namespace, name: str) -> Iterator[Figures | None]:
    """One side's times, memory and scores. Until it has them all, it yields None after each."""
    device = choose_device(args.device)
    protocol = Protocol(users=args.users, events=args.events, probe_every=args.probe_every)
    keep_freed_memory()
    streams = make_streams(protocol, args.seed)
    streams, ask = never_repeating(streams) if args.no_repeats else (streams, probes_at)
    events, pairs = sample(streams[0])
    start = time.perf_counter()
    side: Any
    if name == "ours":
        side = Ours(args, device, protocol)
    else:
        from benchmarks.peer import Peer  # Importing its libraries is part of the peer's loading.

        side = Peer(args.model, args.embedder, device, DTYPES[args.dtype])
    side.loss(events[:1])  # Weights are mapped lazily, so loading ends with a first pass.
    times = {"loading": time.perf_counter() - start}

    side.reset(0)
    side.write(events[:8])
    result: Figures = {"scores": side.score(pairs), "seconds": times}
    operations = {
        "surprise": lambda: [side.loss([event]) for event in events[:10]],
        "write": lambda: side.write(events[:8]),
        "probing": lambda: side.score(pairs),
        "embedding": lambda: side.embed(events),
    }
    for operation, work in operations.items():
        repeats = []
        for _ in range(args.repeats):
            yield None
            side.embed.known.clear()
            repeats.append(seconds(work))
        times[operation] = statistics.median(repeats)
    times["surprise"] /= 10
    result["one_user_gb"] = peak_gb(device)

    for method in args.methods:
        yield None
        side.embed.known.clear()
        times[method] = seconds(partial(side.run_all, method, streams, ask))
    if name == "ours" and "naive" in times:
        tokens = sum(len(side.lm.tokenizer.encode(e.text)) for s in streams for e in s.events)
        result["share"] = share_of_the_limit(
            side.lm, Settings().inner_steps * tokens, times["naive"]
        )
    if args.methods:  # Loading is left out: in a full run it weighs nothing.
        times["total"] = sum(times[method] for method in args.methods)
    if {"rag", "evaf"} <= times.keys():
        times["routed"] = times["rag"] + times["evaf"]  # what it takes when asked for alone
    yield result | {"peak_gb": peak_gb(device)}


def advance(args: argparse.Namespace, name: str) -> Figures | None:
    return next(UNDER_WAY.setdefault(name, measure(args, name)))


def measure_in_turn(args: argparse.Namespace) -> tuple[Figures, Figures]:
    fresh = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, fresh) as first, ProcessPoolExecutor(1, fresh) as second:
        while True:
            ours = first.submit(advance, args, "ours").result()
            peer = second.submit(advance, args, "peer").result()
            if ours and peer:
                return ours, peer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--model", default="gpt2")
    add("--embedder", default=MINILM)
    add("--dtype", choices=DTYPES, default="float32")
    add("--device")
    add("--users", type=int, default=10)
    add("--events", type=int, default=40)
    add("--probe-every", type=int, default=20)
    add("--repeats", type=int, default=3, help="of each single operation; the median counts")
    add("--seed", type=int, default=100)
    add("--methods", nargs="*", choices=SHARED_METHODS, default=SHARED_METHODS)
    add("--no-repeats", action="store_true", help="make every event and every probe differ")
    add("--json", type=Path, help="also write the figures here")
    add("--side", choices=("ours", "peer"), help="measure one side, and print JSON")
    args = parser.parse_args()
    if args.side:
        return print(json.dumps(next(filter(None, measure(args, args.side)))))

    ours, peer = measure_in_turn(args)
    gap = statistics.fmean(abs(a - b) for a, b in zip(ours["scores"], peer["scores"], strict=True))
    speedup = {name: peer["seconds"][name] / own for name, own in ours["seconds"].items()}
    grid = [["", "ours (s)", "peer (s)", "speed-up"]]
    for name, ratio in speedup.items():
        grid.append([name, *(f"{s['seconds'][name]:.3f}" for s in (ours, peer)), f"{ratio:.2f}"])
    print(f"{args.model} in {args.dtype}, {args.users} users of {args.events} events, on", end=" ")
    print(describe(choose_device(args.device)), markdown(grid), sep="\n")
    for key, what in (("one_user_gb", "for one user"), ("peak_gb", "in all")):
        print(f"Peak memory {what}: ours {ours[key]:.2f} GB, peer {peer[key]:.2f} GB")
    if "share" in ours:
        print(f"Naive-LoRA reaches {ours['share']:.0%} of the rate of a large bare product.")
    print(f"After one write the two sides' scores differ by {gap:.2g} nats on average.")
    if args.json:
        run = {key: value for key, value in vars(args).items() if key not in ("json", "side")}
        run |= {"hardware": describe(choose_device(args.device)), "torch": torch.__version__}
        figures = {"run": run, "speedup": speedup, "ours": ours, "peer": peer}
        args.json.write_text(json.dumps(figures, indent=1) + "\n")
    if not gap <= TOLERANCE[args.dtype]:
        sys.exit("error: the two sides disagree, so their times cannot be compared.")


if __name__ == "__main__":
    main()
