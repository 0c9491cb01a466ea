"""From a checkpoint to log-probabilities. scoring.py is the file to read, and the rest serve it."""

from lm.embedder import MINILM, Embedder, can_read
from lm.loading import load_model
from lm.scoring import LanguageModel

__all__ = ["MINILM", "Embedder", "LanguageModel", "can_read", "load_model"]
