"""Where a model runs and in what precision, with mocks in place of the devices."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
import tiny
import torch

from lm import device, load_model, loading
from lm.weights import skeleton
from support import UserError

CPU = torch.device("cpu")
SIZES = {"vocab": 32000, "layers": 32, "width": 4096, "mlp_width": 14336, "head_size": 128}
MISTRAL_7B = replace(tiny.MISTRAL, **SIZES, heads=32, kv_heads=8)


class Chosen(Exception):
    pass


def chosen_dtype(monkeypatch, config, place, **options):
    def stop(config, dtype, *rest):
        raise Chosen(dtype)

    monkeypatch.setattr(loading, "read_config", lambda model: config)
    monkeypatch.setattr(device, "check_room", stop)
    with pytest.raises(Chosen) as caught:
        load_model("any", place, **options)
    return caught.value.args[0]


@pytest.mark.parametrize(
    ("config", "capability", "gigabytes", "expected"),
    [
        (tiny.GPT2, 8, 16, torch.float32),
        (tiny.LLAMA, 8, 16, torch.bfloat16),
        (tiny.LLAMA, 7, 16, torch.float32),  # a T4
        (MISTRAL_7B, 7, 32, torch.bfloat16),  # float32 would not fit
    ],
)
def test_default_precision_on_a_gpu(monkeypatch, config, capability, gigabytes, expected):
    card = SimpleNamespace(total_memory=gigabytes * 1e9)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: card)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (capability, 0))
    assert chosen_dtype(monkeypatch, config, "cuda") == expected


@pytest.mark.parametrize(
    ("config", "flag", "fastest", "expected"),
    [
        (tiny.LLAMA, "avx512_bf16", True, torch.bfloat16),
        (tiny.LLAMA, "amx_bf16", True, torch.bfloat16),
        (tiny.LLAMA, "avx512_f", True, torch.float32),
        (tiny.GPT2, "avx512_bf16", True, torch.float32),
        (tiny.LLAMA, "avx512_bf16", False, torch.float32),  # A memory file may move to any CPU.
    ],
)
def test_default_precision_on_a_cpu(monkeypatch, config, flag, fastest, expected):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {flag: True})
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: True)
    assert chosen_dtype(monkeypatch, config, "cpu", fastest=fastest) == expected


def test_what_cannot_fit_is_refused_with_the_figures(monkeypatch):
    monkeypatch.setattr(device, "capacity", lambda place: 8e9)
    with pytest.raises(UserError, match=r"about 1\d\.\d GB in bfloat16, and cpu has 8\.0 GB"):
        device.check_room(MISTRAL_7B, torch.bfloat16, CPU)
    lm = tiny.model(replace(tiny.LLAMA, context=10**5))
    with pytest.raises(UserError, match="a text of 90000 tokens needs about"):
        lm.score([("", "x" * 90_000)])


@pytest.mark.parametrize("config", [MISTRAL_7B, replace(tiny.GPT2, **SIZES, heads=32, kv_heads=32)])
def test_the_estimate_counts_the_weights_that_the_model_has(config):
    weights = sum(p.numel() for p in skeleton(config).parameters())
    weights -= config.tied * config.vocab * config.width
    wide, narrow = (device.needed(config, dtype, CPU) for dtype in (torch.float32, torch.bfloat16))
    assert 2 * weights < wide - narrow < 2.15 * weights


def test_each_process_takes_its_own_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setenv("LOCAL_RANK", "2")
    assert device.choose_device("cuda") == torch.device("cuda", 2)


@pytest.mark.parametrize("config", [tiny.GPT2, tiny.MISTRAL], ids=lambda c: c.family)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("fault", ["score", "write"])
def test_a_device_that_scores_or_learns_wrongly_is_stopped(monkeypatch, config, dtype, fault):
    loading.check_device(config, CPU, dtype)
    rehearse, faults = loading.rehearse, [fault]

    def faulty(*arguments):  # The first rehearsal is the device's.
        with monkeypatch.context() as patch:
            if faults and faults.pop() == "score":
                patch.setattr(torch.Tensor, "tril_", lambda related: related)
            elif fault == "write" and not hasattr(faulty, "ran"):
                patch.setattr(torch.optim.Adam, "step", lambda self: None)
            faulty.ran = True
            return rehearse(*arguments)

    monkeypatch.setattr(loading, "rehearse", faulty)
    with pytest.raises(UserError, match="disagree by"):
        loading.check_device(config, CPU, dtype)


@pytest.mark.skipif(torch.backends.mps.is_available(), reason="mps works here")
def test_a_device_that_fails_is_stopped_before_the_weights_are_read(monkeypatch, folders):
    with pytest.raises(UserError, match="sees 0 such GPU"):
        load_model(folders["llama"], "mps")
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.mps, "recommended_max_memory", lambda: 16e9)
    monkeypatch.setattr(loading.weights, "load_transformer", lambda *_: pytest.fail("read them"))
    with pytest.raises(UserError, match=r"tiny test model failed on mps.*Error.*--device cpu"):
        load_model(folders["llama"], "mps")


@pytest.mark.parametrize(("build", "cause"), [(None, "for the CPU alone"), ("13.0", "the driver")])
def test_an_idle_nvidia_card_is_explained(monkeypatch, build, cause):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", build)
    monkeypatch.setattr(device.shutil, "which", lambda program: None)
    assert not device.idle_gpu()
    monkeypatch.setattr(device.shutil, "which", lambda program: program)
    assert cause in device.idle_gpu()


@pytest.mark.parametrize("config", [tiny.GPT2, tiny.LLAMA], ids=lambda c: c.family)
def test_the_estimate_holds_what_a_full_pack_keeps_for_the_backward_pass(config):
    lm, kept = tiny.model(replace(config, layers=6)), {}

    def keep(tensor):
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    adapter = tiny.trained(lm).map(torch.Tensor.requires_grad_)
    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        lm.loss(["x" * (lm.row + device.SLACK)], adapter)
    estimate = device.needed(lm.config, torch.float32, CPU) - 1e9  # less the allowance for Python
    assert estimate / 3 < sum(kept.values()) < estimate
