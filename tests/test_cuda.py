"""CUDA against the CPU, on tiny models."""

import numpy as np
import pytest
import torch

from audits.study import METHODS
from evaf import Kit
from lm import Embedder, load_model
from support.vocabulary import DISTRACTORS

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
PAIRS = [(text, " Omar wants mild meals.") for text in DISTRACTORS]


@pytest.mark.parametrize("family", ["gpt2", "llama", "mistral"])
@pytest.mark.parametrize("method", ["frozen", "goal-lora", "naive", "consensus"])
def test_scores_agree(folders, family, method):
    scores = []
    for device in ("cpu", "cuda"):
        kit = Kit(load_model(folders[family], device, "float32"), Embedder(folders["bert"], device))
        memory = METHODS[method](kit, ["Omar prefers mild meals."], 0)
        memory.observe(["Omar prefers mild meals."])
        scores.append(kit.lm.score(PAIRS, memory.adapter()))
    assert scores[1] == pytest.approx(scores[0], abs=1e-3 if method == "frozen" else 0.05)


def test_embeddings_agree(folders):
    on_cpu, on_gpu = (Embedder(folders["bert"], device)(DISTRACTORS) for device in ("cpu", "cuda"))
    np.testing.assert_allclose(on_gpu, on_cpu, atol=1e-5)
