"""Choose the device and the precision, and refuse a model that cannot fit before it is loaded."""

import ctypes
import os
import platform

import torch

from models import Config
from support import lockstep
from support.capacity import capacity
from support.config import read_config
from support.errors import UserError
from support.scoring import LanguageModel, load_model
from support.weights import skeleton

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16}
GB = 1e9
RANK, PROCESSES = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))  # torchrun's


def choose_device(name: str | None) -> torch.device:
    name = name or ("cuda" if torch.cuda.is_available() else "cpu")
    kind, colon, index = name.partition(":")
    if name != "cpu" and not (kind == "cuda" and (index.isdecimal() or not colon)):
        raise UserError(f"--device takes cpu, cuda or cuda:N, not {name!r}.")
    if kind == "cpu":
        return torch.device("cpu")
    gpus = torch.cuda.device_count()
    if int(index or 0) >= gpus:
        raise UserError(f"--device {name}: PyTorch sees {gpus} GPU(s) here. Use --device cpu.")
    # torchrun numbers a machine's processes, and each takes the GPU of its number.
    return torch.device("cuda", int(index or os.environ.get("LOCAL_RANK", "0")) % gpus)


def needed(config: Config, dtype: torch.dtype, rank: int, users: int) -> float:
    """Bytes for the weights, for the adapters of `users` users at once, and for one pass."""
    net = skeleton(config)
    weights = sum(parameter.numel() for parameter in net.parameters()) * dtype.itemsize
    users = min(users, lockstep.group_size(net.adapted, rank))
    activations = 256 * config.layers * (32 * config.width + 3 * dtype.itemsize * config.mlp_width)
    return weights + users * lockstep.bytes_per_user(net.adapted, rank) + activations + 1 * GB


def choose_dtype(
    name: str | None, config: Config, device: torch.device, rank: int, users: int = 1
) -> torch.dtype:
    room = capacity(device)
    fits = {key: needed(config, dtype, rank, users) <= room for key, dtype in DTYPES.items()}
    if name is None:
        # Native bfloat16 begins with compute capability 8. A T4 only emulates it.
        native = device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8
        prefer_bfloat16 = (native and config.family != "gpt2") or not fits["float32"]
        name = "bfloat16" if prefer_bfloat16 else "float32"
    if not fits[name]:
        advice = "--dtype bfloat16" if fits["bfloat16"] else "a smaller model or a larger device"
        raise UserError(
            f"this model needs about {needed(config, DTYPES[name], rank, users) / GB:.1f} GB in "
            f"{name}, and {device} has {room / GB:.1f} GB. Use {advice}."
        )
    return DTYPES[name]


def open_model(model: str, device: str | None, dtype: str | None, rank: int) -> LanguageModel:
    place = choose_device(device)
    return load_model(model, place, choose_dtype(dtype, read_config(model), place, rank))


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    name = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
    return f"{name}, {torch.get_num_threads()} threads"


def keep_freed_memory() -> None:
    """Have glibc reuse freed tensors' memory, where it would hand it back to the kernel.

    Each training step allocates the same large tensors. Fresh pages for them cost a quarter of
    a bfloat16 step on GPT-2.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4  # as numbered in malloc.h
        ctypes.CDLL(None).mallopt(mmap_max, 0)
        ctypes.CDLL(None).mallopt(trim_threshold, 512 * 2**20)
