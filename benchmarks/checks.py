"""Measurements that need no peer.

python benchmarks/checks.py rounding    bfloat16's error against float32
python benchmarks/checks.py growth      ten times the events, at a fixed number of probes
python benchmarks/checks.py consensus   its time beside Naive-LoRA's
python benchmarks/checks.py remember    remember.py's commands, from start to exit
"""

import argparse
import json
import random
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from audits.study import Study
from benchmarks.gauges import seconds
from evaf import Kit
from lm import Embedder, device, load_model
from protocol import Protocol, Stream, make_streams
from support.heap import keep_freed_memory
from support.vocabulary import UNRELATED_TEXT


@torch.no_grad()
def rounding(model: str, dtype: str) -> None:
    texts = [*UNRELATED_TEXT, *{event.text for event in make_streams(Protocol(), 100)[0].events}]
    models = (load_model(model, dtype=kind) for kind in device.DTYPES)
    exact, rough = (torch.cat(m.log_probs([m.passage("", t) for t in texts], None)) for m in models)
    error = (exact - rough).abs()
    print(f"{len(error)} tokens: mean {error.mean():.3f} nats, worst {error.max():.2f}")


def time_method(model: str, dtype: str, method: str, protocol: Protocol) -> float:
    kit = Kit(load_model(model, dtype=dtype, fastest=True), Embedder())
    kit.lm.score([("", "Bring the weights in.")])
    study = Study(kit, protocol, [100])
    jobs = study.compare("depth", {"": study.users("depth")}, [method])
    return seconds(lambda: [list(job.work()) for job in jobs])


def growth(model: str, dtype: str) -> None:
    for method in ("rag", "evaf", "consensus"):
        sizes = [Protocol(2, n, probe_every=n // 10, unload_every=n // 4) for n in (200, 2000)]
        short, long = (time_method(model, dtype, method, size) for size in sizes)
        print(
            f"{method}: {short:.1f} s for 200 events, {long:.1f} s for 2,000: {long / short:.1f}x"
        )


def consensus(model: str, dtype: str) -> None:
    ours, naive = (time_method(model, dtype, name, Protocol()) for name in ("consensus", "naive"))
    print(
        f"10 users of 200 events: consensus {ours:.0f} s, naive {naive:.0f} s: {ours / naive:.2f}"
    )


def conversations(user: Stream) -> Iterator[dict[str, object]]:
    """A ChatGPT export. Each turn differs from the rest, and has a reply of 12 kB."""
    rng, words = random.Random(100), " ".join(UNRELATED_TEXT).split()
    reply = " ".join(words * 15)
    for start in range(0, len(user.events), 10):
        nodes: dict[str, object] = {}
        for event in user.events[start : start + 10]:
            more = " ".join(rng.choices(words, k=3 + int(rng.expovariate(1 / 20))))
            for role, text in (("user", f"{event.text} {more}"), ("assistant", reply)):
                message = {"author": {"role": role}, "content": {"parts": [text]}}
                nodes[str(len(nodes))] = {"message": message, "parent": str(len(nodes) - 1)}
        yield {"create_time": 1 + start, "current_node": str(len(nodes) - 1), "mapping": nodes}


def remember(model: str, dtype: str) -> None:
    def timed(label: str, *arguments: object) -> None:
        command = [sys.executable, str(ROOT / "remember.py"), *map(str, arguments)]
        took = seconds(partial(subprocess.run, command, check=True, capture_output=True))
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9  # as on Linux
        print(f"{label}: {took:.1f} s; highest peak so far {peak:.2f} GB")

    with tempfile.TemporaryDirectory() as folder:
        for method, turns in (("evaf", 200), *(("consensus", n) for n in (200, 2000, 20_000))):
            log, memory = Path(folder, "log.json"), Path(folder, f"{method}-{turns}.safetensors")
            user = make_streams(Protocol(2, turns), 100)[0]
            with log.open("w") as file:
                json.dump(list(conversations(user)), file)
            options = ["--memory", memory, "--model", model, "--dtype", dtype, "--method", method]
            label = f"learn, {method}, {turns} turns, {log.stat().st_size / 1e6:.0f} MB"
            timed(label, "learn", log, "--goal", *user.goals, *options)
        timed("ask", "ask", f"{user.name} would like", "--memory", memory)
        timed("show", "show", "--memory", memory)


if __name__ == "__main__":
    checks = {check.__name__: check for check in (rounding, growth, consensus, remember)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=checks)
    parser.add_argument("--model", default="gpt2")
    parser.add_argument("--dtype", choices=device.DTYPES, default="float32")
    args = parser.parse_args()
    keep_freed_memory()
    checks[args.check](args.model, args.dtype)
