import os
import sys
from pathlib import Path

import pytest
import tiny
import torch

from evaf import Kit, Settings

torch.set_num_threads(1)  # Tiny models lose more by waking a second thread than they gain.


@pytest.fixture
def lm():
    return tiny.model()


@pytest.fixture
def kit(lm):
    return Kit(lm, tiny.embed, Settings(rank=4, valence_threshold=0.2, learning_rate=1e-3))


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    import checkpoints  # Importing transformers is slow, and many tests can do without it.

    families = ("gpt2", "llama", "mistral", "bert")
    return {f: str(checkpoints.save(tmp_path_factory.mktemp(f), f)) for f in families}


@pytest.fixture
def flags(folders, tmp_path):
    """run_all.py's flags for a run of a few seconds."""
    small = "--users 2 --events 20 --seeds 100 --rank 4 --write-steps 2 --warmup 3 --buffer 2"

    def make(more="", model="gpt2", out="out"):
        places = ["--model", folders.get(model, model), "--embedder", folders["bert"]]
        return [*places, "--out", str(tmp_path / out), *small.split(), *more.split()]

    return make


@pytest.fixture
def no_matplotlib(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)


@pytest.fixture
def outside():
    """Data that the project does not ship, by the environment variable that names its folder."""

    def find(variable):
        if not (os.environ.get(variable) and Path(os.environ[variable]).is_dir()):
            pytest.skip(f"{variable} does not name a folder")
        return Path(os.environ[variable])

    return find
