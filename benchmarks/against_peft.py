"""Time the depth table here and on transformers + PEFT, in turn, at the same precision and threads.

    python benchmarks/against_peft.py --model gpt2 --dtype bfloat16 --json speed.json

Each side runs in a process of its own, so that loading and peak memory are its own too.
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from audits.study import METHODS, Study
from evaf import Kit, fixed, write
from probes import probes_at
from protocol import Protocol, Stream, make_streams
from support import machine
from support.embedder import MINILM, Embedder
from support.matmul import frozen_linear
from support.scoring import load_model
from support.tables import markdown

SHARED_METHODS = [name for name in METHODS if name != "consensus"]  # The peer has no consensus.
# How far the two sides' log-probabilities may lie apart after one write, in nats on average.
# The peer's bfloat16 keeps nothing in float32, and is itself this far from the truth.
TOLERANCE = {"float32": 0.02, "bfloat16": 1.0}


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def peak_gb(device: torch.device) -> float:
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device) / 1e9
    kilobytes = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * kilobytes / 1e9


class Ours:
    def __init__(self, args: argparse.Namespace, device: torch.device, protocol: Protocol) -> None:
        machine.keep_freed_memory()
        self.lm = load_model(args.model, device, machine.DTYPES[args.dtype])
        self.embed = Embedder(args.embedder, device)
        self.study = Study(Kit(self.lm, self.embed), protocol, [args.seed])
        self.reset(0)

    def reset(self, seed: int) -> None:
        settings = self.study.kit.settings
        self.adapter = self.initial = self.lm.new_adapter(settings.rank, settings.alpha, seed)

    def loss(self, texts: list[str]) -> float:
        return -self.lm.score([("", texts[0])], self.adapter, per_token=True)[0]  # not remembered

    def write(self, texts: list[str]) -> None:
        steps = fixed(self.study.kit.settings.inner_steps)
        self.adapter = write(self.study.kit, self.adapter, self.initial, texts, steps)

    def score(self, pairs: list[tuple[str, str]]) -> list[float]:
        return self.lm.score(pairs, self.adapter)

    def run_method(self, method: str) -> None:
        for job in self.study.compare("depth", "", [method]):
            job.work()

    def efficiency(self) -> dict[str, float]:
        """Naive-LoRA's useful FLOPs a second, beside the best rate of a bare matrix product."""
        config, flops = self.lm.config, [0.0]
        matrices = [p for n, p in self.lm.net.named_parameters() if "proj" in n or ".c_" in n]
        matrices = [p for p in matrices if p.dim() == 2]
        body, head = sum(p.numel() for p in matrices), config.vocab * config.width

        def count(tokens: int, scored: int, training: bool) -> None:
            # A frozen weight costs 2 FLOPs a token going forward and 2 going back. No more counts.
            flops[0] += (4 if training else 2) * (tokens * body + scored * head)

        self.lm.on_pass = count
        naive = seconds(lambda: self.run_method("naive"))
        weight = max(matrices, key=torch.Tensor.numel)
        x = torch.randn(1024, weight.shape[1]).to(weight)
        best = min(seconds(lambda: frozen_linear(x, weight), 5) for _ in range(10))
        return {
            "seconds": naive,
            "useful": flops[0] / naive,
            "limit": 2 * 1024 * weight.numel() / best,
        }


def sample(stream: Stream) -> tuple[list[str], list[tuple[str, str]]]:
    """Some events, and one checkpoint's probes after their working context."""
    events, step = [event.text for event in stream.events], len(stream.events)
    pairs = []
    for probe in probes_at(stream, step, "probe"):
        prompt = "\n".join([*events[-2:] * probe.with_context, probe.question])
        pairs += [(prompt, probe.answer), (prompt, probe.rival)]
    return events, pairs


def measure(args: argparse.Namespace) -> dict[str, Any]:
    """One side's times, memory and scores."""
    device = machine.choose_device(args.device)
    protocol = Protocol(users=args.users, events=args.events, probe_every=args.probe_every)
    streams = make_streams(protocol, args.seed)
    events, pairs = sample(streams[0])
    start = time.perf_counter()
    side: Any
    if args.side == "ours":
        side = Ours(args, device, protocol)
    else:
        from benchmarks.peer import Peer  # Importing its libraries is part of the peer's loading.

        side = Peer(args.model, args.embedder, device, machine.DTYPES[args.dtype])
    side.loss(events[:1])  # Weights are mapped lazily, so loading ends with a first pass.
    times = {"loading": time.perf_counter() - start}

    def embed() -> None:
        side.embed.known.clear()
        side.embed(events)

    side.reset(0)
    n = args.repeats
    side.write(events[:8])
    result: dict[str, Any] = {"scores": side.score(pairs), "seconds": times}
    times["surprise"] = seconds(lambda: [side.loss([event]) for event in events[:10]], n) / 10
    times["write"] = seconds(lambda: side.write(events[:8]), n)
    times["probing"] = seconds(lambda: side.score(pairs), n)
    times["embedding"] = seconds(embed, n)
    result["one_user_gb"] = peak_gb(device)
    for method in args.methods:
        side.embed.known.clear()
        if args.side == "peer":
            times[method] = sum(seconds(lambda: side.run(method, s)) for s in streams)  # noqa: B023
        elif method == "naive":
            result["naive"] = side.efficiency()
            times[method] = result["naive"].pop("seconds")
        else:
            times[method] = seconds(lambda: side.run_method(method))  # noqa: B023
    times["total"] = sum(times[name] for name in ["loading", *args.methods])
    if {"rag", "evaf"} <= times.keys():
        times["routed"] = times["rag"] + times["evaf"]  # what it takes when asked for alone
    return result | {"peak_gb": peak_gb(device)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--model", default="gpt2")
    add("--embedder", default=MINILM)
    add("--dtype", choices=machine.DTYPES, default="float32")
    add("--device")
    add("--users", type=int, default=10)
    add("--events", type=int, default=40)
    add("--probe-every", type=int, default=20)
    add("--repeats", type=int, default=3, help="of each single operation; the median counts")
    add("--seed", type=int, default=100)
    add("--methods", nargs="*", choices=SHARED_METHODS, default=SHARED_METHODS)
    add("--json", type=Path, help="also write the figures here")
    add("--side", choices=("ours", "peer"), help="measure one side, and print JSON")
    args = parser.parse_args()
    if args.side:
        return print(json.dumps(measure(args)))

    commands = ([sys.executable, *sys.argv, "--side", side] for side in ("ours", "peer"))
    ours, peer = (json.loads(subprocess.check_output(c).splitlines()[-1]) for c in commands)
    gap = statistics.fmean(abs(a - b) for a, b in zip(ours["scores"], peer["scores"], strict=True))
    speedup = {name: peer["seconds"][name] / own for name, own in ours["seconds"].items()}
    grid = [["", "ours (s)", "peer (s)", "speed-up"]]
    for name, ratio in speedup.items():
        grid.append([name, *(f"{s['seconds'][name]:.3f}" for s in (ours, peer)), f"{ratio:.2f}"])
    print(f"{args.model} in {args.dtype}, {args.users} users of {args.events} events, on", end=" ")
    print(machine.describe(machine.choose_device(args.device)), markdown(grid), sep="\n")
    for key, what in (("one_user_gb", "for one user"), ("peak_gb", "for the whole table")):
        print(f"Peak memory {what}: ours {ours[key]:.2f} GB, peer {peer[key]:.2f} GB")
    if naive := ours.get("naive"):
        useful, limit = naive["useful"] / 1e9, naive["limit"] / 1e9
        print(f"Naive-LoRA: {useful:.0f} useful GFLOPS, {useful / limit:.0%} of {limit:.0f}")
    print(f"After one write the two sides' scores differ by {gap:.2g} nats on average.")
    if args.json:
        args.json.write_text(json.dumps({"speedup": speedup, "ours": ours, "peer": peer}, indent=1))
    if not gap <= TOLERANCE[args.dtype]:
        sys.exit("error: the two sides disagree, so their times cannot be compared.")


if __name__ == "__main__":
    main()
