"""Choose the device and the precision, and refuse what cannot fit before it is tried."""

import os
import platform
import shutil
from pathlib import Path

import torch

from models import Config
from support import UserError

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16}
SLACK = 64  # tokens by which a pack may pass its usual size, before it counts as a long text


def choose_device(name: str | torch.device | None) -> torch.device:
    name = str(name or ("cuda" if torch.cuda.is_available() else "cpu"))
    kind, colon, index = name.partition(":")
    if name not in ("cpu", "mps") and not (kind == "cuda" and (index.isdecimal() or not colon)):
        raise UserError(f"--device takes cpu, cuda, cuda:N or mps, not {name!r}.")
    if kind == "cpu":
        return torch.device("cpu")
    gpus = torch.cuda.device_count() if kind == "cuda" else int(torch.backends.mps.is_available())
    if int(index or 0) >= gpus:
        raise UserError(f"--device {name}: PyTorch sees {gpus} such GPU(s). Use --device cpu.")
    # torchrun numbers a machine's processes, and each takes the GPU of its number.
    return torch.device(kind, int(index or os.environ.get("LOCAL_RANK", "0")) % gpus)


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    name = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
    return f"{name}, {torch.get_num_threads()} threads" if device.type == "cpu" else name


def idle_gpu() -> str:
    """If the machine has an NVIDIA card that PyTorch cannot use, the reason."""
    if torch.cuda.is_available() or not shutil.which("nvidia-smi"):
        return ""
    cause = "cannot reach it. Update the driver, and check CUDA_VISIBLE_DEVICES"
    if torch.version.cuda is None:
        cause = "is built for the CPU alone. pytorch.org/get-started has the CUDA build"
    return f"This machine has NVIDIA's driver, but the card is idle: this PyTorch {cause}."


def has_bfloat16(device: torch.device) -> bool:
    """Natively: where it is emulated, as on a T4 or an older CPU, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    has = torch.cpu.get_capabilities().get
    native = has("avx512_bf16") or has("amx_bf16") or has("bf16")  # The last is ARM's.
    return device.type == "cpu" and bool(native) and torch.backends.mkldnn.is_available()


def row(device: torch.device) -> int:
    """Tokens in a pack: enough for fast matrix products, few enough for cheap attention."""
    return 192 if device.type == "cpu" else 512


def capacity(device: torch.device) -> float:
    """The bytes of memory that one process can count on. Windows does not say."""
    processes = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    if device.type == "cuda":
        sharing = -(-processes // torch.cuda.device_count())
        return torch.cuda.get_device_properties(device).total_memory / sharing
    if device.type == "mps":
        return torch.mps.recommended_max_memory() / processes
    if not hasattr(os, "sysconf"):
        return float("inf")
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    container = Path("/sys/fs/cgroup/memory.max")
    if container.exists() and (limit := container.read_text().strip()).isdecimal():
        total = min(total, int(limit))
    return total / processes


def needed(c: Config, dtype: torch.dtype, device: torch.device, tokens: int = 0) -> float:
    """Bytes for the weights and a training pass: of the largest pack, or of one text if longer."""
    mlp = (2 if c.family == "gpt2" else 3) * c.mlp_width
    weights = c.layers * (2 * (c.heads + c.kv_heads) * c.head_size + mlp) + (2 - c.tied) * c.vocab
    block = 32 * c.width + dtype.itemsize * mlp  # what the backward pass needs, for each token
    pack = row(device) + SLACK
    usual = pack * (c.layers * (block + 4 * c.heads * pack) + 16 * c.vocab)
    # Of a long text, only each block's input is kept, and it attends 512 tokens at a time.
    long = tokens * (4 * c.layers * c.width + 3 * block + 16 * 512 * c.heads + 3 * tokens)
    return weights * c.width * dtype.itemsize + max(usual, long + 64 * pack * c.vocab) + 1e9


def check_room(
    config: Config, dtype: torch.dtype, device: torch.device, more: float = 0, tokens: int = 0
) -> None:
    """`more` is the bytes of the adapters, and `tokens` the length of a long text."""
    size, room = needed(config, dtype, device, tokens) + more, capacity(device)
    if size > room:
        helps = needed(config, torch.bfloat16, device, tokens) + more <= room
        advice = "--dtype bfloat16" if helps else "a smaller model or a larger device"
        what, name = f"a text of {tokens} tokens" if tokens else "this model", str(dtype)[6:]
        figures = f"{size / 1e9:.1f} GB in {name}, and {device} has {room / 1e9:.1f} GB"
        raise UserError(f"{what} needs about {figures}. Use {advice}.")
