"""Models small enough to build in a test. They need no network and no files."""

import re
import zlib
from dataclasses import replace

import numpy as np
import torch

from lm import LanguageModel
from lm.tokenizer import GPT2_SPLIT, Tokenizer
from lm.weights import random_transformer
from models import Config
from support import vocabulary

GPT2 = Config("gpt2", 0, 256, 2, 32, 64, 4, 4, 8, 1e-5, tied=True, start_token=0)
LLAMA = replace(GPT2, family="llama", heads=8, kv_heads=2, head_size=4, tied=False)
MISTRAL = replace(LLAMA, family="mistral", window=6)
QKV = "c_attn,q_proj,k_proj,v_proj"


def tokenizer():
    """Bytes, and a token for each of a few words with its leading space."""
    stand_in = {byte: chr(code) for code, byte in Tokenizer.STAND_INS.items()}
    pieces, merges = ["<start>", *(stand_in.get(byte, chr(byte)) for byte in range(256))], []
    words = "prefers wants want what kind does the that some people asked for".split()
    words += [w for topic in vocabulary.TOPICS for w in (topic.noun, *topic.options)]
    for word in (stand_in[32] + word for word in words + vocabulary.NAMES):
        for end in range(2, len(word) + 1):
            if word[:end] not in pieces:
                pieces.append(word[:end])
                merges.append([word[: end - 1], word[end - 1]])
    vocab, start = {p: i for i, p in enumerate(pieces)}, {"id": 0, "content": "", "special": True}
    return Tokenizer(
        {"model": {"vocab": vocab, "merges": merges}, "added_tokens": [start]}, GPT2_SPLIT
    )


def model(config=GPT2):
    own = tokenizer()
    config = replace(config, vocab=len(own.vocab))
    return LanguageModel(random_transformer(config, torch.device("cpu"), torch.float32), own)


def fresh(lm, seed=0, placement=QKV):
    return lm.new_adapter(placement, 4, 8, seed)


def trained(lm, seed=1, placement=QKV):
    """An adapter that is not zero."""
    adapter, generator = fresh(lm, seed, placement), torch.manual_seed(seed)
    return adapter.map(lambda tensor: 0.1 * torch.randn(tensor.shape, generator=generator))


def embed(texts):
    """A bag of words, in which known names share a direction as they do in a real embedder."""
    vectors = np.zeros((len(texts), 1024), np.float32)
    vectors[:, 0] = 1e-3
    for vector, text in zip(vectors, texts, strict=True):
        for word in re.findall(r"\w+", text):
            vector[2 + zlib.crc32(word.lower().encode()) % 1022] += 1
        vector[1] = text in (*vocabulary.NAMES, "Sam", "John")
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
