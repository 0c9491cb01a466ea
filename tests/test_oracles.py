"""The hand-written parts against transformers, peft and tokenizers."""

import json
import random

import numpy as np
import pytest
import tokenizers
import torch
import transformers as hf

from audits.rows import clusters
from audits.study import METHODS
from benchmarks import peer
from evaf import Kit, Settings
from lm import MINILM, Embedder, load_model
from lm.tokenizer import load_tokenizer
from probes import run
from protocol import Protocol, make_streams
from support import hub
from support.vocabulary import UNRELATED_TEXT

TINY = ["gpt2", "llama", "mistral"]
REAL = [pytest.param(hub.ALIASES[name], marks=pytest.mark.weights) for name in ("gpt2", "smollm2")]
CPU = torch.device("cpu")


def odd_strings(count=400):
    rng = random.Random(0)
    parts = "Omar|meals| |  |\n|\t|'s|'LL|2027|3.14|café|e\u0301|日本語|🙂|Привет|...|_".split("|")
    return ["", *("".join(rng.choices(parts, k=rng.randint(1, 9))) for _ in range(count))]


@pytest.mark.parametrize("name", TINY + REAL)
@torch.no_grad()
def test_logits_agree_with_transformers(name, folders):
    name = folders.get(name, name)
    lm, theirs = (
        load_model(name, "cpu"),
        hf.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32),
    )
    tokens = lm.passage("", UNRELATED_TEXT[0]).tokens  # longer than tiny Mistral's window
    found = lm.net(torch.tensor(tokens))
    expected = theirs.eval()(torch.tensor([tokens])).logits[0]
    assert (found - expected).abs().max() < 1e-4 * expected.abs().max()


@pytest.mark.parametrize("name", TINY + REAL)
def test_token_ids_agree_with_tokenizers(name, folders):
    name = folders.get(name, name)
    ours = load_tokenizer(name)
    theirs = tokenizers.Tokenizer.from_file(str(hub.find(name, "tokenizer.json")))
    for text in odd_strings():
        assert ours.encode(text) == theirs.encode(text, add_special_tokens=False).ids, text
        assert ours.decode(ours.encode(text)).lstrip(" ") == text.lstrip(" ")
    assert not ours.special & set(ours.encode("<s> </s> <|endoftext|>"))


@pytest.mark.parametrize("family", TINY)
@pytest.mark.parametrize("normalized", [True, False])
def test_ordinary_added_tokens_agree_with_tokenizers(family, normalized, folders, tmp_path):
    theirs = tokenizers.Tokenizer.from_file(str(hub.find(folders[family], "tokenizer.json")))
    words = ["[PAD]", "café", "Omar meals", "3.1", "3.14"]
    theirs.add_tokens([tokenizers.AddedToken(word, normalized=normalized) for word in words])
    theirs.save(str(tmp_path / "tokenizer.json"))
    ours = load_tokenizer(str(tmp_path))
    for text in ["[PAD]", "a [PAD] b[PAD]", *odd_strings()]:
        assert ours.encode(text) == theirs.encode(text, add_special_tokens=False).ids, text
    assert ours.decode(ours.encode("a café")) in ("a café", "a  café")


@pytest.mark.parametrize("name", ["tinyllama", "mistral"])
def test_token_ids_of_the_large_models(name, outside):
    folder = outside("EVAF_CHECKPOINTS")
    tokenizer = load_tokenizer(str(folder / name))
    cases = [
        json.loads(line)
        for path in folder.glob(f"tokens/{name}*.jsonl")
        for line in path.read_bytes().splitlines()
    ]
    assert len(cases) > 300
    assert [tokenizer.encode(case["text"]) for case in cases] == [case["ids"] for case in cases]


@pytest.mark.parametrize("name", ["bert", pytest.param(MINILM, marks=pytest.mark.weights)])
def test_embeddings_agree_with_transformers(name, folders):
    name, texts = folders.get(name, name), [*UNRELATED_TEXT, *odd_strings(60)]
    np.testing.assert_allclose(Embedder(name)(texts), peer.Embedder(name, CPU)(texts), atol=1e-5)


@pytest.mark.parametrize("family", TINY)
def test_lora_outputs_and_gradients_agree_with_peft(family, folders):
    lm, theirs = (
        load_model(folders[family], "cpu"),
        peer.Peer(folders[family], folders["bert"], CPU, torch.float32),
    )
    adapter = lm.new_adapter(Settings().placement, 32, 16, 0).map(
        lambda t: (0.1 * torch.randn_like(t)).requires_grad_()
    )
    theirs.load(adapter)
    theirs.encode = lambda texts: [list(lm.passage("", text).tokens) for text in texts]
    ours, expected = (
        lm.loss(UNRELATED_TEXT[:2], adapter),
        theirs.model(**theirs.batch(UNRELATED_TEXT[:2])).loss,
    )
    torch.testing.assert_close(ours, expected)
    assert abs(ours.item() - lm.loss(UNRELATED_TEXT[:2], None).item()) > 1e-3
    (ours + expected).backward()
    assert theirs.layers.keys() == adapter.a.keys()
    for name, layer in theirs.layers.items():
        torch.testing.assert_close(adapter.a[name].grad.T, layer.lora_A["default"].weight.grad)
        torch.testing.assert_close(adapter.b[name].grad.T, layer.lora_B["default"].weight.grad)


@pytest.mark.parametrize("method", ["frozen", "rag", "evaf", "naive", "goal-lora"])
def test_the_benchmark_peer_runs_the_same_experiment(method, folders):
    stream = make_streams(Protocol(users=2, events=12 if method == "naive" else 40), 100)[0]
    kit = Kit(load_model(folders["gpt2"], "cpu"), Embedder(folders["bert"]))
    ours = run(METHODS[method](kit, stream.goals, stream.method_seed), stream)
    theirs = peer.Peer(folders["gpt2"], folders["bert"], CPU, torch.float32).run(method, stream)
    assert method != "evaf" or ours.writes
    for metric, expected in theirs.items():
        assert clusters([ours], metric)[100, 0] == pytest.approx(expected, rel=0.02), metric


@pytest.mark.parametrize("name", REAL)
@torch.no_grad()
def test_bfloat16_stays_near_float32(name):
    models = (load_model(name, "cpu", dtype) for dtype in ("float32", "bfloat16"))
    exact, rough = (lm.log_probs([lm.passage("", UNRELATED_TEXT[1])], None)[0] for lm in models)
    assert 0 < (exact - rough).abs().mean() < 0.05
