"""How much memory a device has for this process."""

import os
from pathlib import Path

import torch


def capacity(device: torch.device) -> float:
    """The bytes of memory that one process can count on. Windows does not say."""
    processes = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    if device.type == "cuda":
        sharing = -(-processes // torch.cuda.device_count())
        return torch.cuda.get_device_properties(device).total_memory / sharing
    if not hasattr(os, "sysconf"):
        return float("inf")
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    container = Path("/sys/fs/cgroup/memory.max")
    if container.exists() and (limit := container.read_text().strip()).isdecimal():
        total = min(total, int(limit))
    return total / processes
