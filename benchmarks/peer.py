"""The depth table as one would write it with transformers and PEFT: the yardstick.

It takes the project's streams, constants and questions, and nothing of its models or scoring.
Users run one at a time. Each write, and each stop's probes, is one padded batch. It is spared what
a careful author would spare it: a probe that an adapter has already answered, the surprise of an
event that cannot pass the gate, and the vocabulary at places that are not scored.
"""

import math
import random
import statistics
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from peft import LoraConfig, get_peft_model
from torch import Tensor
from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer

from baselines import GoalRag, Pinned, Rag, RagDistinct, Summary
from evaf import LEARNING_RATES, Kit, Memory, Reading, Settings, admission
from lora import Adapter, new_adapter
from probes import Questions, probes_at
from protocol import Stream, schedule
from support.hub import ALIASES
from support.vocabulary import UNRELATED_TEXT

# These touch no weights, so their logic is shared. They run on the peer's embedder.
PROMPT_METHODS = {
    "summary": Summary,
    "rag": Rag,
    "rag-distinct": RagDistinct,
    "pinned": Pinned,
    "goal-rag": GoalRag,
}


class Embedder:
    def __init__(self, name: str, device: torch.device) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(name)
        self.model: Any = AutoModel.from_pretrained(name).to(device)
        self.known: dict[str, np.ndarray] = {}

    @torch.no_grad()
    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        if new := [text for text in dict.fromkeys(texts) if text not in self.known]:
            batch = self.tokenizer(new, padding=True, truncation=True, return_tensors="pt")
            batch = batch.to(self.model.device)
            total = (self.model(**batch).last_hidden_state * batch.attention_mask[..., None]).sum(1)
            self.known.update(zip(new, F.normalize(total).cpu().numpy(), strict=True))
        vectors = np.array([self.known[text] for text in texts], np.float32)
        return vectors.reshape(-1, self.model.config.hidden_size)


class Peer:
    def __init__(self, name: str, embedder: str, device: torch.device, dtype: torch.dtype) -> None:
        name, self.settings, self.device = ALIASES.get(name, name), Settings(), device
        self.tokenizer = AutoTokenizer.from_pretrained(name)
        base = AutoModelForCausalLM.from_pretrained(name, dtype=dtype, device_map={"": device})
        gpt2 = base.config.model_type == "gpt2"
        lora = LoraConfig(
            r=self.settings.rank,
            lora_alpha=int(self.settings.alpha),
            target_modules=["c_attn"] if gpt2 else ["q_proj", "k_proj", "v_proj"],
            fan_in_fan_out=gpt2,
        )
        self.model: Any = get_peft_model(base, lora).eval()
        self.layers: dict[str, Any] = {
            name: module
            for name, module in base.base_model.named_modules()
            if hasattr(module, "lora_A")
        }
        self.trained = [p for p in self.model.parameters() if p.requires_grad]
        self.rate = LEARNING_RATES[base.config.model_type]
        self.start = base.config.bos_token_id
        self.embed = Embedder(embedder, device)
        self.frozen_loss: float | None = None
        self.known: dict[tuple[str, str], float] = {}  # scores under the adapter as it stands

    @torch.no_grad()
    def load(self, adapter: Adapter) -> None:
        for name, layer in self.layers.items():
            layer.lora_A["default"].weight.copy_(adapter.a[name].T)
            layer.lora_B["default"].weight.copy_(adapter.b[name].T)

    def reset(self, seed: int) -> None:
        """A new user's adapter, from the same draws as ours."""
        sizes = {
            name: (layer.in_features, layer.out_features) for name, layer in self.layers.items()
        }
        self.load(new_adapter(sizes, self.settings.rank, self.settings.alpha, seed))
        self.initial = [p.detach().clone() for p in self.trained]

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        ids = self.tokenizer(list(texts), add_special_tokens=False).input_ids
        return [[self.start, *row] for row in ids]

    def batch(self, texts: Sequence[str]) -> dict[str, Tensor]:
        rows = self.encode(texts)
        longest = max(map(len, rows))
        labels = torch.tensor([r + [-100] * (longest - len(r)) for r in rows], device=self.device)
        return {"input_ids": labels.clamp(min=0), "attention_mask": labels >= 0, "labels": labels}

    def losses(self, batch: dict[str, Tensor]) -> Tensor:
        """Each labelled token's negative log-likelihood, as (texts, tokens), and 0 for the rest."""
        base, labels = self.model.get_base_model(), batch["labels"][:, 1:]
        inputs = {key: batch[key][:, :-1] for key in ("input_ids", "attention_mask")}
        states, wanted = base.base_model(**inputs, use_cache=False).last_hidden_state, labels >= 0
        found = F.cross_entropy(
            base.lm_head(states[wanted]).float(), labels[wanted], reduction="none"
        )
        return found.new_zeros(wanted.shape).masked_scatter(wanted, found)

    def mean_loss(self, batch: dict[str, Tensor]) -> Tensor:
        return self.losses(batch).sum() / batch["attention_mask"][:, 1:].sum()

    @torch.no_grad()
    def loss(self, texts: Sequence[str]) -> float:
        return float(self.mean_loss(self.batch(texts)))

    def distance(self) -> Tensor:
        pairs = zip(self.trained, self.initial, strict=True)
        return torch.stack([(p - start).square().sum() for p, start in pairs]).sum()

    def write(self, texts: Sequence[str], anchored: bool = True) -> None:
        optimiser, batch = torch.optim.Adam(self.trained, self.rate, fused=True), self.batch(texts)
        self.known.clear()
        for _ in range(self.settings.inner_steps):
            optimiser.zero_grad()
            loss = self.mean_loss(batch)
            (loss + self.settings.anchor * self.distance() if anchored else loss).backward()
            optimiser.step()

    @torch.no_grad()
    def score(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        batch = self.batch([prompt + continuation for prompt, continuation in pairs])
        prompts = self.encode([prompt for prompt, _ in pairs])
        for row, prompt in zip(batch["labels"], prompts, strict=True):
            row[: len(prompt)] = -100
        return (-self.losses(batch).sum(1)).tolist()

    def run_all(self, method: str, streams: list[Stream], ask: Questions) -> None:
        for stream in streams:
            self.run(method, stream, ask)

    def run(
        self, method: str, stream: Stream, ask: Questions = probes_at
    ) -> dict[str, list[float]]:
        """One user's scores, by metric."""
        if method in ("naive", "evaf", "goal-lora"):
            self.reset(stream.method_seed)
            scores = self.follow(Learner(self, method, stream), stream, ask)
            harm = self.loss(UNRELATED_TEXT)
            if self.frozen_loss is None:
                with self.model.disable_adapter():
                    self.frozen_loss = self.loss(UNRELATED_TEXT)
            scores["perplexity_ratio"] = [math.exp(harm - self.frozen_loss)]
            return scores | {"drift": [self.distance().sqrt().item()]}
        kit = Kit(None, self.embed)  # type: ignore[arg-type]
        with self.model.disable_adapter():
            return self.follow(PROMPT_METHODS.get(method, Memory)(kit, stream.goals), stream, ask)

    def follow(self, memory: Any, stream: Stream, ask: Questions) -> dict[str, list[float]]:
        texts, seen, unloaded = [event.text for event in stream.events], 0, 0
        scores: dict[str, list[float]] = {}
        self.known.clear()
        for step, stops in sorted(schedule(stream).items()):
            memory.observe(texts[seen:step])
            seen, metrics, pairs = step, [], []
            for stop in stops:
                unloaded = step if stop == "unload" else unloaded
                context = texts[max(unloaded, step - stream.protocol.working_context) : step]
                for probe in ask(stream, step, stop):
                    lines = [*memory.recall(probe.question), *context * probe.with_context]
                    prompt = "\n".join([*lines, probe.question])
                    metrics.append(probe.metric)
                    pairs += [(prompt, probe.answer), (prompt, probe.rival)]
            if new := [pair for pair in dict.fromkeys(pairs) if pair not in self.known]:
                self.known.update(zip(new, self.score(new), strict=True))
            found = [self.known[pair] for pair in pairs]
            for metric, answer, rival in zip(metrics, found[::2], found[1::2], strict=True):
                scores.setdefault(metric, []).append(float(answer > rival))
        return scores


class Learner:
    """naive, evaf and goal-lora, on the peer's one PEFT adapter."""

    def __init__(self, peer: Peer, method: str, stream: Stream) -> None:
        self.peer, self.method, self.stream = peer, method, stream
        self.warmup: list[float] = []
        self.buffer: list[str] = []
        self.written: list[str] = []
        if method == "goal-lora":
            peer.write(stream.goals)

    def recall(self, question: str) -> list[str]:
        return []

    def observe(self, events: Sequence[str]) -> None:
        if self.method == "naive":
            for event in events:
                self.peer.write([event], anchored=False)
        elif self.method == "evaf":
            valences = (self.peer.embed(events) @ self.peer.embed(self.stream.goals).T).max(1)
            for event, valence in zip(events, valences, strict=True):
                self.gate(event, valence)

    def gate(self, event: str, valence: float) -> None:
        settings = self.peer.settings
        if len(self.warmup) < settings.warmup:
            return self.warmup.append(self.peer.loss([event]))
        if admission(Reading(0, math.inf, 0, valence), settings) <= settings.write_threshold:
            return
        reading = Reading(0, self.peer.loss([event]), statistics.median(self.warmup), valence)
        if admission(reading, settings) > settings.write_threshold:
            self.buffer.append(event)
        if len(self.buffer) == settings.buffer:
            rng = random.Random(f"{self.stream.method_seed} {len(self.written) // settings.buffer}")
            replay = rng.sample(self.written, min(settings.replay, len(self.written)))
            self.peer.write(self.buffer + replay)
            self.written, self.buffer = self.written + self.buffer, []
