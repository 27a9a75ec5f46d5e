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


def make_engine(
    model: Model,
    n_rows: int,
    hardware: Hardware,
    seed: int = 0,
    may_round: bool = False,
) -> Engine:
    if hardware.is_gpu:
        return _gpu(hardware).TorchEngine(model, n_rows, hardware.device, seed)
    precision = "float32"
    if may_round:
        precision = for_sampling(hardware, model, n_rows).precision
    return CompiledEngine(model, n_rows, hardware.n_threads, seed, precision=precision)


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
    if rule.skips_missing:
        return ObservedTrainingEngine(model, state, rule, size, hardware.n_threads)
    if hardware.is_gpu:
        device = hardware.device
        return _gpu(hardware).TorchTrainingEngine(
            model, state, rule, size.n_rows, device
        )
    n_threads, precision = hardware.n_threads, hardware.precision
    return CompiledTrainingEngine(
        model, state, rule, size, n_threads, precision=precision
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
