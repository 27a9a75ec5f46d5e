"""The choice of an engine for the hardware."""

from importlib import import_module
from types import ModuleType

from .._model.rbm import Model
from .._utils.extras import require
from .cpu.engine import CompiledEngine, CompiledLearner
from .cpu.observed import ObservedLearner
from .cpu.rounding import choose_precision
from .interface import BatchSize, Engine, Hardware, Learner, OptimizerState, UpdateRule


def make_engine(
    model: Model,
    n_rows: int,
    hardware: Hardware,
    seed: int = 0,
    may_round: bool = False,
) -> Engine:
    if hardware.is_gpu:
        return _gpu(hardware).TorchEngine(model, n_rows, hardware.device, seed)
    precision, variance = "float32", model.visible.dispersion
    if may_round:
        precision = choose_precision(hardware.precision, model, n_rows, variance)
    return CompiledEngine(model, n_rows, hardware.n_threads, seed, precision=precision)


def make_learner(
    model: Model,
    state: OptimizerState,
    rule: UpdateRule,
    size: BatchSize,
    hardware: Hardware,
) -> Learner:
    if rule.skips_missing:
        return ObservedLearner(model, state, rule, size, hardware.n_threads)
    if hardware.is_gpu:
        device = hardware.device
        return _gpu(hardware).TorchLearner(model, state, rule, size.n_rows, device)
    least, _ = rule.bounds.get("visible_noise_variance", [model.visible.dispersion] * 2)
    precision = choose_precision(hardware.precision, model, size.n_rows, least)
    n_threads = hardware.n_threads
    return CompiledLearner(model, state, rule, size, n_threads, precision=precision)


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
