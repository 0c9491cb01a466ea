"""A checkpoint that the blocks cannot run is an error, never a wrong answer."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import tiny
import torch
from huggingface_hub import errors
from safetensors.torch import load_file, save_file

from support import hub, machine
from support.config import read_config
from support.errors import UserError
from support.scoring import load_model
from support.weights import fingerprint, skeleton

MISTRAL_7B = replace(
    tiny.MISTRAL,
    vocab=32000,
    layers=32,
    width=4096,
    mlp_width=14336,
    heads=32,
    kv_heads=8,
    head_size=128,
)


@pytest.fixture
def copy(folders, tmp_path):
    return Path(shutil.copytree(folders["llama"], tmp_path / "model"))


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda tensors: tensors.pop("model.norm.weight"), "missing 1 tensor.*norm.weight"),
        (lambda tensors: tensors.update(stray=torch.ones(1)), "extra tensor.*stray"),
        (lambda tensors: tensors.update({"model.norm.weight": torch.ones(3)}), r"shape \(3,\)"),
        (
            lambda tensors: tensors.update({"model.norm.weight": torch.ones(32).char()}),
            "unquantised",
        ),
    ],
)
def test_wrong_tensors(copy, change, message):
    tensors = {name: t.clone() for name, t in load_file(copy / "model.safetensors").items()}
    change(tensors)
    save_file(tensors, copy / "model.safetensors")
    with pytest.raises(UserError, match=message):
        load_model(str(copy))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rope_scaling": {"type": "linear", "factor": 2}}, "RoPE scaling"),
        ({"rope_parameters": {"rope_type": "llama3"}}, "RoPE scaling"),
        ({"model_type": "qwen2"}, "qwen2"),
        ({"hidden_act": "gelu"}, "hidden_act"),
        ({"attention_bias": True}, "attention_bias"),
        ({"tie_word_embeddings": True}, "ties its head"),
    ],
)
def test_features_that_are_not_implemented(copy, changes, message):
    edit(copy / "config.json", **changes)
    with pytest.raises(UserError, match=message):
        load_model(str(copy))


def test_another_kind_of_tokenizer(copy):
    edit(copy / "tokenizer.json", normalizer={"type": "NFKC"})
    with pytest.raises(UserError, match="kind of tokenizer"):
        load_model(str(copy))


def test_a_weights_file_that_is_cut_off(copy):
    path = copy / "model.safetensors"
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(UserError, match=r"cut off.*download it again"):
        load_model(str(copy))


def test_shards_follow_the_index_and_ignore_other_files(folders, tmp_path):
    folder = Path(shutil.copytree(folders["mistral"], tmp_path / "model"))
    shards = sorted(folder.glob("model-*.safetensors"))
    assert len(shards) > 1
    shutil.copy(shards[0], folder / "consolidated.safetensors")
    assert fingerprint(str(folder)) == fingerprint(folders["mistral"])
    shards[1].unlink()
    with pytest.raises(UserError, match=shards[1].name):
        load_model(str(folder))


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (errors.GatedRepoError, "gated.*hf auth login"),
        (errors.RepositoryNotFoundError, "no hub model called"),
        (errors.LocalEntryNotFoundError, "could not download"),
    ],
)
def test_hub_failures(monkeypatch, error, message):
    def refuse(repo, name):
        raise error.__new__(error)

    monkeypatch.setattr(hub, "hf_hub_download", refuse)
    with pytest.raises(UserError, match=message):
        read_config("nobody/nothing")


@pytest.mark.parametrize("error", [errors.RemoteEntryNotFoundError, errors.LocalEntryNotFoundError])
def test_a_first_download_of_a_model_without_shards(monkeypatch, folders, error):
    def download(repo, name):
        if not Path(folders["gpt2"], name).exists():
            raise error.__new__(error)
        return Path(folders["gpt2"], name)

    monkeypatch.setattr(hub, "hf_hub_download", download)
    assert load_model("some/model").config.family == "gpt2"


def test_cached_files_need_no_network(monkeypatch, folders):
    def cached(repo, name):
        return str(path) if (path := Path(folders["gpt2"], name)).exists() else None

    monkeypatch.setattr(hub, "try_to_load_from_cache", cached)
    monkeypatch.setattr(hub, "hf_hub_download", lambda *_: pytest.fail("went to the hub"))
    assert load_model("some/model").config.family == "gpt2"


def test_the_real_mistral_has_the_tensors_that_we_expect(outside):
    folder = outside("EVAF_CHECKPOINTS") / "mistral"
    index, net = (
        hub.read_json(folder / "model.safetensors.index.json"),
        skeleton(read_config(str(folder))),
    )
    assert {name.replace("body.", "model.") for name, _ in net.named_parameters()} == set(
        index["weight_map"]
    )
    assert 2 * sum(p.numel() for p in net.parameters()) == index["metadata"]["total_size"]


@pytest.mark.parametrize(
    ("config", "capability", "gigabytes", "expected"),
    [
        (tiny.GPT2, 8, 16, torch.float32),
        (tiny.LLAMA, 8, 16, torch.bfloat16),
        (tiny.LLAMA, 7, 16, torch.float32),  # a T4
        (MISTRAL_7B, 7, 24, torch.bfloat16),  # float32 would not fit
    ],
)
def test_default_precision_on_a_gpu(monkeypatch, config, capability, gigabytes, expected):
    card = SimpleNamespace(total_memory=gigabytes * 1e9)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: card)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (capability, 0))
    assert machine.choose_dtype(None, config, torch.device("cuda"), 32, 10) == expected


def test_a_model_that_cannot_fit_is_refused_with_the_figures(monkeypatch):
    monkeypatch.setattr(machine, "capacity", lambda device: 8e9)
    with pytest.raises(UserError, match=r"about 1\d\.\d GB in bfloat16, and cpu has 8\.0 GB"):
        machine.choose_dtype(None, MISTRAL_7B, torch.device("cpu"), 32)


def test_numbers_at_odd_addresses_are_moved(folders, tmp_path):
    path = shutil.copytree(folders["gpt2"], tmp_path / "odd") / "model.safetensors"
    content = path.read_bytes()
    size = int.from_bytes(content[:8], "little")
    header, numbers = content[8 : 8 + size] + b" ", content[8 + size :]
    path.write_bytes(len(header).to_bytes(8, "little") + header + numbers)
    odd, clean = (load_model(str(folder)).net for folder in (path.parent, folders["gpt2"]))
    assert all(parameter.data_ptr() % 4 == 0 for parameter in odd.parameters())
    torch.testing.assert_close(odd.state_dict(), clean.state_dict(), atol=0, rtol=0)


def test_each_process_takes_its_own_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setenv("LOCAL_RANK", "2")
    assert machine.choose_device("cuda") == torch.device("cuda", 2)


def test_weights_and_adapters_go_to_the_chosen_device(folders):
    lm = load_model(folders["mistral"], "meta")
    assert all(t.is_meta for t in [*lm.net.parameters(), *lm.new_adapter(4, 8, 0).tensors()])
