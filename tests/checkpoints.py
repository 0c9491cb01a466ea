"""Tiny random checkpoints on disk, saved by transformers so that their form is the real one."""

import json
import re
import string

import torch
import transformers as hf
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers

from protocol import Protocol, make_streams

TEXT = [event.text for user in make_streams(Protocol(users=40), 100) for event in user.events]
# With smaller weights, wrong RoPE or wrong grouping would go unnoticed.
LLAMA = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
    "initializer_range": 0.2,
}


def byte_level():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=900, special_tokens=["<s>"], initial_alphabet=alphabet)
    tokenizer.train_from_iterator(TEXT, trainer)
    return tokenizer


def sentence_piece(family):
    learner = Tokenizer(models.BPE())
    learner.pre_tokenizer = pre_tokenizers.Metaspace()
    first = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    learner.train_from_iterator(TEXT, trainers.BpeTrainer(vocab_size=900, special_tokens=first))
    learned = json.loads(learner.to_str())["model"]
    merges = [tuple(pair) for pair in learned["merges"]]
    tokenizer = Tokenizer(models.BPE(learned["vocab"], merges, byte_fallback=True))
    tokenizer.add_special_tokens(first[:3])
    if family == "llama":
        steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        tokenizer.normalizer = normalizers.Sequence(steps)
    else:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    return tokenizer


def word_piece():
    words = sorted(set(re.findall(r"\w+|\S", " ".join(TEXT).lower())))[::2]
    letters = [mark + letter for mark in ("", "##") for letter in string.ascii_lowercase]
    pieces = dict.fromkeys(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *words])
    tokenizer = Tokenizer(models.WordPiece({piece: i for i, piece in enumerate(pieces)}))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    return tokenizer


def save(folder, family):
    """`family` is gpt2, llama, mistral or bert. Llama is in bfloat16, and Mistral in shards."""
    torch.manual_seed(0)
    if family == "gpt2":
        tokenizer = byte_level()
        sizes = {"n_embd": 32, "n_layer": 2, "n_head": 4, "n_positions": 256}
        config = hf.GPT2Config(
            vocab_size=900, bos_token_id=0, eos_token_id=0, initializer_range=0.2, **sizes
        )
        model = hf.GPT2LMHeadModel(config)
    elif family == "bert":
        tokenizer = word_piece()
        sizes = {key: value for key, value in LLAMA.items() if key != "num_key_value_heads"}
        model = hf.BertModel(hf.BertConfig(vocab_size=900, **sizes))
    elif family == "llama":
        tokenizer = sentence_piece(family)
        model = hf.LlamaForCausalLM(hf.LlamaConfig(vocab_size=900, **LLAMA)).bfloat16()
    else:
        tokenizer = sentence_piece(family)
        config = hf.MistralConfig(vocab_size=900, sliding_window=6, rope_theta=500.0, **LLAMA)
        model = hf.MistralForCausalLM(config)
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.dim() == 1:  # Gains of 1 and biases of 0 would hide a dropped tensor.
                parameter += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder, max_shard_size="100KB" if family == "mistral" else "1GB")
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder
