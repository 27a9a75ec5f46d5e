"""The value of each "auto" parameter, as one function that gives its reason.

A value that the user gave is never overridden. ``resolved_params_`` publishes the rest.
A formula's form follows from its reason. Its coefficients and powers have no
derivation: they were tuned on rows held out from the training splits of tables, images,
texts and ratings.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._encoding.encoder import Encoder
from .._encoding.schema import Schema
from .._encoding.statistics import ColumnStatistics
from .._engine.cpu.rounding import fastest_precision, has_large_weights
from .._inference.fitted import FittedRBM
from .._model import observed
from .._model.layer import Layer, Placement
from .._model.tractable import BINARY
from .._utils.rules import AUTO
from .._utils.typing import Array
from ..units import (
    Bernoulli,
    Categorical,
    DReLU,
    Gaussian,
    NReLU,
    Ordinal,
    Poisson,
    ReLU,
    SharpSoftplus,
    Softplus,
)
from ..units._groups import Group
from ..units._names import Units, to_name
from ..units._ordinal import FittedOrdinal
from . import layers
from .batches import count_batches
from .params import RBMParams, Settings

SPARSE_FAN_IN = 15  # init="sparse" gives a unit this many columns (Martens 2010).
RARE_FIRING = 0.03  # A rectified unit that fires less often responds to outliers alone.
MIN_FREQUENCY = 3  # A value that fewer rows hold could identify one of them.
SMALL_COUNT = 10  # A Poisson unit has no scale, so larger counts swamp the rest.
SMALL_LAYER = 32  # This many units are always trained, and can be linear factors.
_TRAINED_PER_COLUMN = 4  # One column can occupy about this many trained units.
# A fit makes about this many updates, but stays within these numbers of epochs.
_N_UPDATES = 2000
_MIN_EPOCHS = 15
_MAX_EPOCHS = 500
_STREAM_ROWS = 2000  # A stream is taken to have at least this many rows.
_MAX_RAMPS = 1024  # Training costs in proportion to the ramps of a whole table.
_MAX_BINS = 8192  # Sampling costs in proportion to its bins.
_FEW_RAMPS = Ordinal(n_bins=64, n_ramps=3)  # Features need only the rough shape.
# The weights grow as the noise shrinks, so it needs a floor.
_MIN_NOISE_VARIANCE = 0.02
# These hidden units are linear once their input is large.
RECTIFIERS = (ReLU, NReLU, Softplus, SharpSoftplus)


class Encoding(NamedTuple):
    """What a fit has learned of the rows before it trains."""

    schema: Schema
    encoder: Encoder
    previous: FittedRBM | None  # The model to go on from has these columns too.
    is_one_kind: bool = False
    is_chunk: bool = False


def resolve_auto(
    params: RBMParams, encoding: Encoding, n_rows: int, n_workers: int = 1
) -> Settings:
    """Replace each "auto". On a cluster, ``n_workers`` share each epoch's batches."""
    schema = encoding.schema
    encoder = encoding.encoder
    n_batches = count_batches(n_rows, params.batch_size)
    batch_rows = math.ceil(n_rows / n_batches)
    n_steps = math.ceil(n_batches / n_workers)
    # A model that goes on keeps its linear units, whatever `init` has since become.
    if encoding.previous and encoding.previous.state.init == "linear":
        params = replace(params, init="linear")
    # Each choice sees those above it, since they are made in this order.
    choices: dict[str, Callable[[], Any]] = {
        # The encoder needed these three, so they have been chosen already.
        "visible_units": lambda: layers.describe_units(encoder.layer, schema),
        "missing_strategy": lambda: "skip" if encoder.skips_missing else "draw",
        "constraints": lambda: schema.constraints.describe(schema.rule_names),
        "n_random_components": lambda: n_random_components(params, encoding),
        "hidden_units": lambda: hidden_units(encoding),
        "init": lambda: init(params, encoding),
        "visible_noise": lambda: visible_noise(params, encoding),
        "sample_fractions": lambda: sample_fractions(encoder),
        "learning_rate": lambda: learning_rate(params, encoder, batch_rows, n_workers),
        "n_iter": lambda: n_iter(params, encoder, n_rows, n_steps),
        "alpha": lambda: alpha(encoder),
        "min_firing_rate": lambda: min_firing_rate(params, encoder),
        "init_scale": lambda: init_scale(params, encoder),
        "precision": lambda: precision(params, encoding, batch_rows),
    }
    for name, choose in choices.items():
        if AUTO.accepts(getattr(params, name)):
            params = replace(params, **{name: choose()})
    return Settings(**vars(params))


def ordinal_unit(params: RBMParams) -> Ordinal | None:
    """Return the unit of dates and of irregular numbers, if the engine can run one."""
    can_run = not params.hardware.is_gpu and params.missing_strategy != "skip"
    return _FEW_RAMPS if can_run else None


def tabular_unit(column_stats: ColumnStatistics, is_chunk: bool) -> Ordinal:
    """Give a ``TabularRBM`` as many ramps as its rows can bear, and time allows.

    Many ramps make the best samples of a long table. On few rows for each column they
    learn noise, and they also learn their own draws of missing cells back.
    """
    is_number = column_stats.span > 0  # Labels and dates are read as zeros here.
    n_columns = max(int(is_number.sum()), 1)
    n_rows = max(column_stats.n_rows, _STREAM_ROWS * is_chunk)
    known_shares = column_stats.weights[is_number] / column_stats.total_weight
    known_share = known_shares.mean() if is_number.any() else 1
    n_ramps = 1.4 * math.sqrt(n_rows) / math.cbrt(n_columns) * known_share**5
    n_ramps = min(n_ramps, _MAX_RAMPS / n_columns, 48)
    n_bins = min(max(_MAX_BINS // n_columns, 16), 128)
    return Ordinal(n_bins, max(round(n_ramps), 3))


def visible_layer(column_stats: ColumnStatistics, placed: Sequence[Placement]) -> Layer:
    """Of the columns that have no unit yet, make bits Bernoulli and others Gaussian.

    A constant column may yet prove to be anything, which a Gaussian unit allows.
    """
    is_bit = column_stats.is_binary & (column_stats.minimum < column_stats.maximum)
    bits = Placement(Bernoulli(), np.flatnonzero(is_bit))
    return Layer.uniform(Gaussian(), len(is_bit)).with_units([bits, *placed])


def suits_poisson(column_stats: ColumnStatistics) -> Array:
    """Mark the columns that are never negative, and small on the whole."""
    size = np.hypot(column_stats.mean, np.sqrt(column_stats.variance))
    return (column_stats.minimum >= 0) & (size < SMALL_COUNT)


def revised_layer(
    layer: Layer, column_stats: ColumnStatistics, requested: Sequence[Placement]
) -> Layer:
    """Make a column Gaussian, if later rows show that it is not bits or counts."""
    is_auto = layers.is_left_to_auto(layer.size, requested)
    is_wrong = layer.mask(Poisson) & ~suits_poisson(column_stats)
    # Beside measurements, a column that is no longer bits is a measurement too. In a
    # matrix of bits alone, its new values are more likely probabilities.
    if ((is_auto & layer.mask(Gaussian)) | layer.mask(FittedOrdinal)).any():
        is_wrong |= layer.mask(Bernoulli) & ~column_stats.is_binary
    is_wrong &= is_auto
    if not is_wrong.any():
        return layer
    return layer.with_units([Placement(Gaussian(), np.flatnonzero(is_wrong))])


def can_skip_missing(params: RBMParams, requested: Sequence[Placement]) -> bool:
    """Tell whether the engine could train on the observed cells alone."""
    has_groups = any(isinstance(unit, Group) for unit, _ in requested)
    return params.algorithm == "cd" and not params.hardware.is_gpu and not has_groups


def skips_missing(
    params: RBMParams, column_stats: ColumnStatistics, requested: Sequence[Placement]
) -> bool:
    """Train on the observed cells alone, if they are few and the engine can."""
    if params.missing_strategy != "auto":
        return params.missing_strategy == "skip"
    return column_stats.is_mostly_missing and can_skip_missing(params, requested)


def n_random_components(params: RBMParams, encoding: Encoding) -> int:
    """Make random features of seven eighths of the units beyond four for each column.

    The other eighth is trained, which lets a larger layer reconstruct better. Otherwise
    a search on the score would see no difference, and would take the smallest layer.

    Bits and labels can occupy any number, since each combination of them is a case of
    its own. A list of hidden units accounts for every unit.
    """
    if encoding.previous:
        return encoding.previous.state.n_random
    has_numbers = not encoding.encoder.layer.mask(*BINARY, Categorical).all()
    if isinstance(params.hidden_units, list | tuple) or not has_numbers:
        return 0
    n_occupied = max(SMALL_LAYER, _TRAINED_PER_COLUMN * len(encoding.schema.names))
    return max(params.n_components - n_occupied, 0) * 7 // 8


def hidden_units(encoding: Encoding) -> Units:
    """Give measurements smooth units, and a matrix of one kind rectified ones.

    A kink is noise among measurements that vary together, as in spectra. But pixels,
    bits and counts are made of parts, which a unit that is mostly off can stand for.
    """
    if encoding.previous:
        return layers.simplest(encoding.previous.state.hidden.to_runs())
    has_measurements = encoding.encoder.layer.mask(Gaussian, FittedOrdinal).any()
    return "sharp_softplus" if has_measurements and not encoding.is_one_kind else "relu"


def init(params: RBMParams, encoding: Encoding) -> str:
    """Start at the linear model of measurements, which training is slow to find.

    A large layer over a matrix of one kind does better to learn parts from the start.
    """
    encoder = encoding.encoder
    if params.visible_noise == "shared":  # Only that start can give this noise.
        return "linear"
    # A model that goes on has had its start, which also bears on its learning rate. But
    # a later chunk can still give a ``TabularRBM`` its table model.
    if encoding.previous and not params.is_tabular:
        return encoding.previous.state.init
    if params.missing_strategy == "skip":  # Observed cells have their own model.
        return "uniform"
    # Linear units have large means, which only a centred gradient can bear. They also
    # return a row at nearly its full size, so chains that never restart can run away.
    if not params.center or params.negative_phase.never_restarts:
        return "uniform"
    # Plain SGD has one rate for all the weights. One that the large linear weights can
    # bear teaches the others little. Those of a ``TabularRBM`` are not trained.
    if params.solver == "sgd" and not params.is_tabular:
        return "uniform"
    is_wanted = params.n_components <= SMALL_LAYER or not encoding.is_one_kind
    has_measurements = encoder.layer.mask(Gaussian, FittedOrdinal).any()
    if params.is_tabular:
        has_measurements = encoder.layer.mask(FittedOrdinal).any()
    can_be_linear = params.hidden.mask(*RECTIFIERS, Gaussian).all()
    return "linear" if is_wanted and has_measurements and can_be_linear else "uniform"


def visible_noise(params: RBMParams, encoding: Encoding) -> str:
    """Give the columns of a short code one noise, and let others learn their own.

    With a noise for each column, a code spends its few units on the columns that agree
    most closely, and loses the rest. But a likelihood needs that, and so does a stream,
    whose first chunk may say little about the noise.
    """
    if encoding.previous:
        return "shared" if encoding.previous.state.shares_noise else "learn"
    n_gaussian = encoding.encoder.is_gaussian.sum()
    is_short_code = params.trains_factors and params.hidden.size < n_gaussian
    needs_own_noise = params.hidden.mask(Gaussian).all() or encoding.is_chunk
    return "shared" if is_short_code and not needs_own_noise else "learn"


def sample_fractions(encoder: Encoder) -> bool:
    """Sample the fractions under binary units if they vary much less than samples.

    The model's own samples are bits, so they have more variance than fractions with the
    same means. Training then ignores any direction that holds less variance than this
    excess. A small excess is a useful regulariser, but with a large one nothing is
    learned.
    """
    is_binary = encoder.layer.mask(*BINARY)
    if not (is_binary & ~encoder.statistics.is_binary).any():
        return False
    chances = (encoder.mean - encoder.layer.bounds[0])[is_binary]
    sampled_variance = (chances * (1 - chances)).sum()
    return bool(encoder.variance[is_binary].sum() < 2 / 3 * sampled_variance)


def learning_rate(
    params: RBMParams, encoder: Encoder, batch_rows: int, n_workers: int
) -> float:
    """Divide the step by the spread of the layers.

    A step of one size on every weight moves a unit's input in proportion to the spread
    of the opposite layer. The factors are relative to 256 units and batches of 100.
    """
    hidden = params.hidden
    factor = hidden.rate_tolerance
    if params.negative_phase.never_restarts:
        _check_no_linear_units(params)
        factor *= 0.3  # Such chains must keep up with the model.
    if params.init == "identity":  # A full step would undo the copy of the layer below.
        factor *= 0.1
    factor *= math.sqrt(min(batch_rows / 100, 1))  # Small batches are noisier.
    factor *= math.sqrt(min(256 / hidden.size, 1))
    factor *= math.sqrt(n_workers)  # An average has fewer steps, with less noise.
    n_hidden = min(hidden.size, 256)
    power = _column_power(params, encoder)
    # A Gaussian column weighs more on the hidden units if the data sets its noise,
    # since that noise can become small.
    shrinks = encoder.is_gaussian & isinstance(params.visible_noise, str)
    # The spread stands for the curvature of the loss. It has a constant for the biases,
    # a term for all the columns, and one for all the hidden units on the largest one.
    if params.solver == "sgd":
        if params.trains_factors:  # Their weights are large from the first update.
            factor *= 0.005
        power = power * np.where(shrinks, 5, 1)
        spread = 16 + encoder.read_share * power.sum() + n_hidden * power.max() / 16
        return float(1.5 * factor * (1 - params.momentum) / spread)
    # Many unbounded hidden units on a few such columns overshoot the reconstruction
    # together, and a large step then switches them off for good.
    risks = np.where(shrinks & np.isinf(np.array(hidden.bounds)).any(), 4, 1 / 16)
    spread = 16 + encoder.read_share * power.sum() + n_hidden * (risks * power).max()
    # Adam's steps do not grow with the gradient, so they need only the spread's root.
    return 0.045 * factor / math.sqrt(row_gain(encoder) * spread)


def _check_no_linear_units(params: RBMParams) -> None:
    """Refuse an automatic rate for chains that never restart, after a linear start.

    Even a thirtieth of the usual rate lost the model on some tables.
    """
    if params.init == "linear":
        raise ValueError(
            f"The chains of algorithm={params.algorithm!r} can run away from a linear "
            "start, so no automatic learning_rate is safe. Use "
            "algorithm='restarted_pcd', or fit a new model with warm_start=False, and "
            "with neither init='linear' nor visible_noise='shared'."
        )


def init_scale(params: RBMParams, encoder: Encoder) -> float:
    """Leave a start that computes its weights as it is, and size a random one."""
    is_computed = params.trains_factors or params.init == "identity"
    return 1.0 if is_computed else random_scale(params, encoder)


def random_scale(params: RBMParams, encoder: Encoder) -> float:
    """Size the weights so that a round trip through the layers shrinks a row."""
    hidden = params.hidden
    power = _column_power(params, encoder)
    gain = row_gain(encoder)
    # This is about the largest singular value of random weights of size 1.
    spread = math.sqrt(encoder.read_share * power.sum()) + math.sqrt(
        hidden.size * power.max()
    )
    # If cells are skipped, a column with few of them keeps much of its initial weights.
    scale = (0.3 if gain > 1 else 1) / (1 + spread) / math.sqrt(gain)
    # Steep units amplify their inputs, on top of the weights.
    scale /= math.sqrt(max(hidden.steepest(reach=0.25) / 1.5, 1))
    if params.init == "sparse":
        # This matches the variance of uniform weights, which is a third of scale**2.
        scale *= math.sqrt(len(power) / min(SPARSE_FAN_IN, len(power)) / 3)
    return scale


def n_iter(params: RBMParams, encoder: Encoder, n_rows: int, n_steps: int) -> int:
    """Give a small data set enough epochs, of ``n_steps`` each, for 2,000 updates.

    Many ramps with few rows for each weight get fewer updates. They would memorise
    single rows, while the reconstruction error went on falling.
    """
    n_updates = _N_UPDATES
    if _has_many_ramps(params, encoder):
        # The epochs grow with the rows for each column, but 400 updates are the least.
        n_epochs = _MIN_EPOCHS * n_rows / encoder.layer.size
        n_updates = min(max(round(n_epochs * n_steps), 400), n_updates)
    return _count_epochs(n_updates, n_steps, _MIN_EPOCHS, _MAX_EPOCHS)


def alpha(encoder: Encoder) -> float:
    """Penalise the weights of a small table, as a prior that is worth some rows would.

    The prior is worth a row for each column after the first two, since a wide row is
    easier to memorise. It pulls the model towards its linear units, which are not
    penalised.
    """
    n_rows = encoder.statistics.n_rows
    prior_rows = max(int(encoder.layer.starts_variable.sum()) - 2, 1)
    # Beyond 500 rows the prior also shrinks, so that it soon ceases to matter.
    return max(prior_rows * min(500 / n_rows, 1) ** 1.5 / n_rows, 0.001)


def n_iter_no_change(settings: Settings, encoder: Encoder, n_rows: int) -> int | None:
    """Let early stopping find the epochs, if the data is likely to be overfitted.

    That is so for incomplete rows, and for many epochs on few rows of many columns.
    The best number of epochs then ranges from five to hundreds, so no formula will do.
    """
    is_wide = n_rows < 4 * encoder.layer.size and settings.n_iter > 2 * _MIN_EPOCHS
    may_overfit = is_wide or validates_on_masked_cells(encoder)
    if _has_many_ramps(settings, encoder) or not may_overfit:
        return None
    n_batches = count_batches(n_rows, settings.batch_size)
    return max(math.ceil(200 / n_batches), 2)  # The patience is 200 updates.


def validates_on_masked_cells(encoder: Encoder) -> bool:
    """Judge a model of incomplete rows by its predictions of cells that are masked.

    Its reconstructions go on improving long after those predictions have begun to fail.
    """
    is_incomplete = encoder.column_stats.known_share < 0.8 and not encoder.layer.groups
    return encoder.skips_missing or is_incomplete


def min_firing_rate(params: RBMParams, encoder: Encoder) -> float:
    """Keep rectified units firing on about 1,000 rows.

    A unit that no row turns on gets no gradient. A rare one is worse: once it has been
    scaled, a new row can lie thousands of deviations out on it.
    """
    if params.sparsity_target is not None or not params.hidden.is_rectified.any():
        return 0.0
    # Forbidding rare units would cost a density model some of its likelihood.
    if params.negative_phase.never_restarts:
        return RARE_FIRING
    return min(max(1000 / encoder.statistics.n_rows, RARE_FIRING), 0.25)


def needs_float32(params: RBMParams) -> bool:
    """Tell whether training runs in an engine that has no 16-bit products."""
    is_skipping = params.missing_strategy == "skip"
    return params.hardware.is_gpu or params.negative_phase.tempering or is_skipping


def precision(params: RBMParams, encoding: Encoding, batch_rows: int) -> str:
    """Read 16 bits where the engine can, and sampling noise hides the rounding."""
    encoder = encoding.encoder
    # The weights of a table model dwarf the others, which would be rounded away.
    if needs_float32(params) or params.freezes_factors or encoder.n_linear:
        return "float32"
    if encoding.previous and has_large_weights(encoding.previous.inference.model):
        return "float32"
    least_variance, _ = noise_variance_range(params, encoder)
    largest = np.maximum(-encoder.low, encoder.high)
    return fastest_precision(
        encoder.layer, largest, least_variance, params.hidden.size, batch_rows
    )


def upper_visible_units(below: Layer, keeps_units: bool) -> Units:
    """Let a DBN's upper layer take the features below as Gaussian columns.

    The units below have noise of a fixed size, which swamps a small feature, whereas a
    Gaussian column is scaled and learns its noise. Binary units stay as they are.
    """
    pairs = []
    for unit, start, stop in below.segments:
        is_kept = type(unit) in BINARY or (keeps_units and type(unit) is not DReLU)
        pairs.append((to_name(unit) if is_kept else "gaussian", slice(start, stop)))
    return layers.simplest(pairs)


def upper_layer_params(
    params: RBMParams, below: Layer, n_columns: int, runs_downward: bool
) -> dict[str, Any]:
    """Choose for a DBN's upper layer what depends on the layers below it.

    A stack that ``runs_downward`` must model the very units below. Otherwise it could
    not decode to them, and its bound would not hold.
    """
    # A bottleneck should keep the large features, so it must not rescale them.
    narrows = params.n_components < below.size <= n_columns
    units = upper_visible_units(below, narrows or runs_downward)
    chosen: dict[str, Any] = {"visible_units": units}
    # A layer that starts as a copy of the one below keeps what that one has found.
    can_copy = params.hidden.mask(*RECTIFIERS, Gaussian).all()
    if can_copy and units == "gaussian" and params.n_components >= below.size:
        chosen["init"] = "identity"
    return _left_to_auto(params, chosen)


def stacked_layer_params(
    params: RBMParams, is_top: bool, runs_downward: bool
) -> dict[str, Any]:
    """Choose for any layer of a DBN what depends on the kind of stack."""
    chosen: dict[str, Any] = {}
    if runs_downward:  # Rows pass down through every unit, so none can be random.
        if params.n_random_components not in ("auto", 0):
            raise ValueError(
                "With tied_init, upper_input='samples' or fine-tuning, every unit "
                "must be trained, so n_random_components must be 0 or 'auto'."
            )
        chosen["n_random_components"] = 0
    # Linear units would leave the layer above nothing that it could not find itself.
    if (runs_downward or not is_top) and params.visible_noise != "shared":
        chosen["init"] = "uniform"
    return _left_to_auto(params, chosen)


def is_short_code(layers: Sequence[RBMParams], n_columns: int) -> bool:
    """Tell whether a stack is meant to compress rows, as an autoencoder.

    Its top layer must be narrower than both the rows and the layer below. A single
    layer must be small, or it is more likely meant for features. Binary units in every
    layer make the classical belief net, whose job is to model a distribution.
    """
    *below, top = layers
    below_size = below[-1].n_components if below else SMALL_LAYER
    is_binary = all(layer.hidden.mask(*BINARY).all() for layer in layers)
    return top.n_components < min(n_columns, below_size) and not is_binary


def code_layer_params(params: RBMParams) -> dict[str, Any]:
    """Make the code linear, so that each of its few numbers can take any value."""
    return _left_to_auto(params, {"hidden_units": "gaussian"})


def autoencoder_settings(
    top: Settings, rbms: Sequence[FittedRBM], n_rows: int, is_chunk: bool
) -> Settings:
    """Choose the epochs of an autoencoder, and the rate that its factor multiplies.

    A small data set gets about 2,000 updates. Under the default factor, the best rates
    were 0.01 for layers of 64 units, and 0.001 for layers of 1,000.
    """
    n_batches = count_batches(n_rows, top.batch_size)
    n_epochs = _count_epochs(_N_UPDATES, n_batches, 30, _MAX_EPOCHS)
    widest = max(64, *(rbm.state.n_components for rbm in rbms))
    # The power joins those two rates, and the default factor is 0.3.
    rate = (64 / widest) ** 0.84 / 30
    # Steep units come twice in the net, once in the encoder and once in the decoder.
    rate *= min(1, *(rbm.state.hidden.rate_tolerance for rbm in rbms)) ** 2
    if is_chunk:  # The net has settled, and Adam's first steps are all full ones.
        rate /= 10
    return replace(top, n_iter=n_epochs, learning_rate=rate)


def augmentation_strength(encoder: Encoder, is_chunk: bool) -> float:
    """Perturb an autoencoder's rows in full, up to eight rows for each visible unit.

    A row counts by its share of known cells. The rows of a stream are new each time, so
    they cannot be learned by heart.
    """
    n_rows = encoder.statistics.n_rows * encoder.column_stats.known_share
    return 0.0 if is_chunk else min(8 * encoder.layer.size / max(n_rows, 1), 1)


def fine_tuning(
    n_rows: int, n_columns: int, n_batches: int, unexplained: float
) -> dict[str, Any]:
    """Choose the parameters of back-propagation.

    The penalty is a prior on the weights. It fades as the rows grow, and as less of the
    target is ``unexplained`` noise. On many columns it is weaker still, or it would
    undo the pre-training. A target of few columns often turns sharply on them, which
    needs less noise and larger steps.
    """
    wide = width_share(n_columns)
    return {
        "n_iter": _count_epochs(1000, n_batches, 30, 100),
        "alpha": 3 * unexplained / n_rows * min(20 / n_columns, 1) ** wide,
        "learning_rate": 0.006 / 6**wide,  # This falls to 0.001.
        "noise": 0.5 + wide / 2,
    }


def width_share(n_columns: int) -> float:
    """Rise evenly from 0 at the 32 columns of a table to 1 at the 256 of an image."""
    return min(max(math.log(n_columns / 32, 8), 0), 1)


def pooling(is_signal: bool) -> str:
    """Count a signal's active windows, which one wild reading cannot swamp."""
    return "share" if is_signal else "mean"


def pool_size(n_windows: int, pooling: str) -> int:
    """Make four pools along an axis, which keeps the rough layout of an image.

    A share needs many windows, so it is taken over the whole signal.
    """
    return n_windows if pooling == "share" else math.ceil(n_windows / 4)


def dilations(length: int, patch: int, is_signal: bool) -> tuple[int, ...]:
    """Look at a signal on up to eight time scales, in equal ratios up to its length."""
    widest = max((length - 1) // max(patch - 1, 1), 1) if is_signal else 1
    return tuple(np.unique(np.geomspace(1, widest, 8).astype(int)).tolist())


def patch_params(params: RBMParams, is_signal: bool) -> dict[str, Any]:
    """Choose the settings in which a model of windows differs from other models."""
    # A pool tells how often a pattern occurs, which a linear or random unit does not.
    chosen: dict[str, Any] = {"n_random_components": 0, "init": "uniform"}
    # A pool has many windows, so even a rare unit gives a useful feature.
    if params.sparsity_target is None:
        chosen["min_firing_rate"] = RARE_FIRING
    if is_signal:  # A window has so few values that one epoch is enough.
        chosen["n_iter"] = 1
    return _left_to_auto(params, chosen)


def noise_variance_range(params: RBMParams, encoder: Encoder) -> tuple[Array, Array]:
    """Return each encoded column's least and greatest noise variance."""
    noise = params.visible_noise
    floor, ceiling = (
        (_MIN_NOISE_VARIANCE, 1.0) if isinstance(noise, str) else (noise**2,) * 2
    )
    is_noisy = encoder.is_gaussian & ~encoder.is_constant
    return np.where(is_noisy, floor, 1), np.where(is_noisy, ceiling, 1)


def row_gain(encoder: Encoder) -> float:
    """Return the gain of a typical row's cells, which is 1 if all of them are read."""
    return observed.gain(encoder.read_share * encoder.layer.size, encoder.layer.size)


def _count_epochs(n_updates: int, n_batches: int, least: int, most: int) -> int:
    return min(max(math.ceil(n_updates / n_batches), least), most)


def _left_to_auto(params: RBMParams, chosen: dict[str, Any]) -> dict[str, Any]:
    """Keep the choices for which the user has given no value."""
    return {k: x for k, x in chosen.items() if AUTO.accepts(getattr(params, k))}


def _has_many_ramps(params: RBMParams, encoder: Encoder) -> bool:
    """Tell whether this is a ``TabularRBM`` of a table with numbers or dates."""
    return bool(params.is_tabular and encoder.layer.mask(FittedOrdinal).any())


def _column_power(params: RBMParams, encoder: Encoder) -> Array:
    """Return each column's mean square about its offset, in the data or in samples."""
    noise = encoder.layer.variance(encoder.independent_inputs())
    _, ceiling = noise_variance_range(params, encoder)
    power = np.maximum(encoder.variance, noise * ~encoder.is_constant * ceiling)
    if not params.center:
        power += encoder.mean**2
    return power / ceiling
