"""The choice of an engine for the hardware."""

from importlib import import_module
from types import ModuleType

from .._model.rbm import Model
from .._utils.extras import require
from .cpu.engine import CompiledEngine, CompiledTrainingEngine
from .cpu.observed import ObservedTrainingEngine
from .cpu.rounding import sampling_precision
from .interface import (
    BatchSize,
    Engine,
    Hardware,
    OptimizerState,
    TrainingEngine,
    UpdateRule,
)


def make_engine(model: Model, n_rows: int, hardware: Hardware, seed: int = 0) -> Engine:
    """Load a model into an engine that holds ``n_rows`` rows, or as many as it can."""
    if hardware.is_gpu:
        return _gpu(hardware).TorchEngine(model, n_rows, hardware.device, seed)
    return CompiledEngine(model, n_rows, hardware.n_threads, seed)


def for_sampling(hardware: Hardware, model: Model, n_rows: int) -> Hardware:
    """Let the default sampler read 16 bits, unless ``float32`` was asked for."""
    if hardware.precision == "float32" or hardware.is_gpu:
        return hardware
    return hardware._replace(precision=sampling_precision(model, n_rows))


def make_training_engine(
    model: Model,
    state: OptimizerState,
    rule: UpdateRule,
    size: BatchSize,
    hardware: Hardware,
) -> TrainingEngine:
    """Load a model into an engine that trains it from ``state`` on."""
    if rule.skips_missing:
        return ObservedTrainingEngine(model, state, rule, size, hardware.n_threads)
    if hardware.is_gpu:
        return _gpu(hardware).TorchTrainingEngine(
            model, state, rule, size.n_rows, hardware.device
        )
    return CompiledTrainingEngine(
        model, state, rule, size, hardware.n_threads, precision=hardware.precision
    )


def check_hardware(hardware: Hardware) -> None:
    """Refuse a device that this process cannot reach."""
    if hardware.is_gpu:
        _gpu(hardware).cuda.find(hardware.device)


def _gpu(hardware: Hardware) -> ModuleType:
    """Import the GPU engine only now, since PyTorch is optional and slow to load."""
    require(
        "torch",
        extra="torch",
        feature=f"device={hardware.device!r}",
        otherwise=", or set device='cpu', which a fitted model allows too",
    )
    return import_module(f"{__package__}.gpu")
