"""A checkpoint that the blocks cannot run is an error, never a wrong answer."""

import json
import shutil
from pathlib import Path

import pytest
import tiny
import torch
from huggingface_hub import errors
from safetensors.torch import load_file, save_file

from lm import Embedder, LanguageModel, load_model
from lm.config import read_config
from lm.weights import fingerprint, load_transformer, skeleton
from support import UserError, hub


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
    with pytest.raises(UserError, match=r"cut off.*fresh copy"):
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
        (errors.LocalEntryNotFoundError, "could not be downloaded"),
    ],
)
def test_hub_failures(monkeypatch, error, message):
    def refuse(repo, name):
        raise error.__new__(error)

    monkeypatch.setattr(hub, "hf_hub_download", refuse)
    monkeypatch.setattr(hub.constants, "HF_HUB_OFFLINE", False)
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
    assert set(net.state_dict()) == {name.removeprefix("model.") for name in index["weight_map"]}
    assert 2 * sum(p.numel() for p in net.parameters()) == index["metadata"]["total_size"]


def test_numbers_at_odd_addresses_are_moved(folders, tmp_path):
    path = shutil.copytree(folders["gpt2"], tmp_path / "odd") / "model.safetensors"
    content = path.read_bytes()
    size = int.from_bytes(content[:8], "little")
    header, numbers = content[8 : 8 + size] + b" ", content[8 + size :]
    path.write_bytes(len(header).to_bytes(8, "little") + header + numbers)
    odd, clean = (load_model(str(folder), "cpu").net for folder in (path.parent, folders["gpt2"]))
    assert all(parameter.data_ptr() % 4 == 0 for parameter in odd.parameters())
    torch.testing.assert_close(odd.state_dict(), clean.state_dict(), atol=0, rtol=0)


def test_weights_and_adapters_go_to_the_chosen_device(folders):
    config, meta = read_config(folders["mistral"]), torch.device("meta")
    lm = LanguageModel(load_transformer(folders["mistral"], config, meta, torch.float32), None)
    assert all(t.is_meta for t in [*lm.net.parameters(), *tiny.fresh(lm).tensors()])


def test_a_stale_index_is_passed_over_as_in_transformers(copy, folders):
    (copy / "model.safetensors.index.json").write_text('{"weight_map": {"a": "gone.safetensors"}}')
    assert fingerprint(str(copy)) == fingerprint(folders["llama"])
    assert load_model(str(copy)).config.family == "llama"


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="only Linux lists its mappings")
@pytest.mark.parametrize(("dtype", "mappings"), [("bfloat16", 1), ("float32", 0)])
def test_a_weights_file_is_mapped_once_and_only_if_it_is_used_as_it_is(copy, dtype, mappings):
    lm = load_model(str(copy), "cpu", dtype)
    assert Path("/proc/self/maps").read_text().count(str(copy)) == mappings
    assert lm.score([("Omar", " wants")])[0] < 0


def special(number, content):
    return {"id": number, "content": content, "special": True}


PUT_FIRST = {"single": [{"SpecialToken": {"id": "<s>"}}], "special_tokens": {"<s>": {"ids": [2]}}}


@pytest.mark.parametrize(
    ("spec", "start"),
    [
        ({"added_tokens": [special(0, "<|endoftext|>"), special(1, "<|im_start|>")]}, 0),
        ({"added_tokens": [special(0, "<|endoftext|>")], "post_processor": PUT_FIRST}, 2),
        ({"post_processor": {"processors": [{"type": "ByteLevel"}, PUT_FIRST]}}, 2),
        ({}, 1),  # bos_token_id
    ],
)
def test_the_start_token_is_the_tokenizers_or_else_the_separator(copy, spec, start):
    edit(copy / "tokenizer.json", **spec)
    assert load_model(str(copy)).passage("", "Omar").tokens[0] == start


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("1_Pooling/config.json", {"pooling_mode_cls_token": True}, "pools by cls_token"),
        ("1_Pooling/config.json", {"pooling_mode": "max"}, "sets pooling_mode"),
        ("modules.json", [{"type": "sentence_transformers.models.Dense"}], "pools by Dense"),
    ],
)
def test_an_embedder_that_pools_otherwise_is_refused(folders, tmp_path, name, content, message):
    folder = Path(shutil.copytree(folders["bert"], tmp_path / "bert"))
    (folder / "1_Pooling").mkdir()
    mean = {"pooling_mode_cls_token": False, "pooling_mode_mean_tokens": True}
    (folder / "1_Pooling/config.json").write_text(json.dumps(mean))
    assert Embedder(str(folder))(["Omar"]).shape == (1, 32)
    (folder / name).write_text(json.dumps(content))
    with pytest.raises(UserError, match=message):
        Embedder(str(folder))


def test_a_damaged_file_in_the_hubs_cache_gets_a_command_that_replaces_it(folders, tmp_path):
    folder = shutil.copytree(folders["gpt2"], tmp_path / "models--some--my-model/snapshots/abc123")
    (folder / "model.safetensors").write_bytes(b"")
    with pytest.raises(UserError, match=r"download some/my-model model\.safetensors --force-down"):
        load_model(str(folder))


def test_offline_mode_is_named(monkeypatch):
    monkeypatch.setattr(hub.constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(UserError, match="Unset HF_HUB_OFFLINE"):
        read_config("nobody/nothing")
