"""The choice of an engine for the hardware."""

from importlib import import_module
from types import ModuleType

from .._extras import require
from .._model import Model
from .engine import CompiledEngine
from .interface import Engine, Hardware, Learner
from .learner import CompiledLearner
from .updates import Memory, UpdateRule


def make_engine(model: Model, n_rows: int, hardware: Hardware, seed: int = 0) -> Engine:
    if hardware.is_gpu:
        return _gpu(hardware).TorchEngine(model, n_rows, hardware.device, seed)
    return CompiledEngine(model, n_rows, hardware.n_threads, seed)


def make_learner(
    model: Model,
    memory: Memory,
    rule: UpdateRule,
    hardware: Hardware,
    *,
    n_rows: int,
    splits_batches: bool,
) -> Learner:
    if hardware.is_gpu:
        return _gpu(hardware).TorchLearner(model, memory, rule, n_rows, hardware.device)
    return CompiledLearner(
        model, memory, rule, n_rows, splits_batches, hardware.n_threads
    )


def check_hardware(hardware: Hardware) -> None:
    """Refuse a device that this process cannot reach."""
    if hardware.is_gpu:
        _gpu(hardware).cuda.find(hardware.device)


def _gpu(hardware: Hardware) -> ModuleType:
    require(
        "torch",
        extra="torch",
        feature=f"device={hardware.device!r}",
        otherwise=", or set device='cpu', which a fitted model allows too",
    )
    return import_module(f"{__package__}.gpu")
