"""The engine in PyTorch, for a GPU. It is imported only when one is asked for."""

from . import cuda
from .engine import TorchEngine
from .training import TorchTrainingEngine

__all__ = ["TorchEngine", "TorchTrainingEngine", "cuda"]
