"""The entry points from Python. Each runs in one OpenMP region.

The arrays are laid out by ``_engine.cpu.layout``, and nothing is allocated here.
"""

from cython cimport floating
from cython.parallel cimport parallel
from libc.stdint cimport UINT64_MAX, int64_t, uint8_t, uint32_t, uint64_t

from .binding cimport (
    as_block, as_cells, as_conditional, as_pooling, as_rbm, as_replicas,
    as_training, floats,
)
from .headers cimport (
    AMX, FLOAT32, LANES, MULTIPLY_ADD, OPENMP_VERSION, PANEL, SLAB, VNNI, barrier,
    claim_amx, flush_denormals, is_granted_amx,
    omp_get_max_threads, omp_get_num_threads,
    omp_get_thread_num, release_amx, restore_denormals, runs_amx, runs_avx2,
    runs_avx512, runs_vnni,
)
from .linalg.columns cimport describe_columns, scale_columns
from .linalg.products cimport uses_blas
from .sampling.annealing cimport anneal
from .sampling.conditional cimport Conditional, complete_rows
from .sampling.flips cimport flip_rows
from .sampling.gibbs cimport RBM, Output, down, reconstruct, up
from .sampling.pooling cimport TILE_ROWS, Pooling, pool_images
from .sampling.replicas cimport Replicas, find_inputs
from .sampling.tempering cimport temper
from .team cimport Claims, Worker, share_start, share_stop
from .training.contrastive cimport Chain, Batches, train
from .training.forward cimport forward
from .training.gradients cimport (
    Training, accumulate, learn_units, learn_weights, round_weights, settle_steps,
)
from .training.observed cimport Cells, train_on_cells
from .training.optimizers cimport Optimizer, for_update
from .training.statistics cimport gather_statistics, match_statistics
from .units.activations cimport Kind
from .units.errors cimport Targets, find_input_terms
from .units.layers cimport Block, Layer, load

VECTOR_LANES = LANES
WINDOWS_IN_TILE = TILE_ROWS
VALUES_IN_SLAB = SLAB
ISA_CODES = dict(avx2=MULTIPLY_ADD, avx512=MULTIPLY_ADD, vnni=VNNI, amx=AMX)
USES_BLAS = uses_blas()
OPENMP = OPENMP_VERSION
GROUP_KIND, TABLE_KIND = Kind.GROUP, Kind.TABLE
UNIT_KINDS = dict(
    bernoulli=Kind.BERNOULLI, tanh=Kind.TANH, noisy_tanh=Kind.NOISY_TANH,
    arcsinh=Kind.ARCSINH, symsqu=Kind.SYMSQU, gaussian=Kind.GAUSSIAN,
    softplus=Kind.SOFTPLUS, relu=Kind.RELU, requ=Kind.REQU, symqu=Kind.SYMQU,
    exp=Kind.EXP, sinh=Kind.SINH, poisson=Kind.POISSON, nrelu=Kind.NRELU,
    drelu=Kind.DRELU, sharp_softplus=Kind.SHARP_SOFTPLUS,
)


def max_threads():
    return omp_get_max_threads()


def processor_runs():
    return dict(
        baseline=True, avx2=runs_avx2(), avx512=runs_avx512(), vnni=runs_vnni(),
        amx=runs_amx(),
    )


def request_amx():
    return is_granted_amx()


def describe(
    const floating[:, ::1] block, const double[::1] shares, double[:, ::1] out
):
    with nogil:
        describe_columns(block, shares, out)


def scale(
    const floating[:, ::1] block,
    const double[::1] offset,
    const double[::1] gain,
    float[:, ::1] out,
):
    with nogil:
        scale_columns(block, offset, gain, out)


cdef struct Call:
    const RBM* rbm
    Block block
    Py_ssize_t n_rows
    bint upward
    float* out
    float* inputs
    float* slopes
    float noise
    bint applies
    const float* values  # the rows' weights, the betas, or images
    double rate
    Chain chain
    const Training* training
    Batches batches
    const Pooling* pooling
    const Conditional* conditional
    Cells cells
    Targets targets


ctypedef void (*Work)(const Call*, Worker*) noexcept nogil


cdef void load_work(const Call* call, Worker* worker) noexcept nogil:
    cdef const Layer* layer = &call.rbm.visible if call.upward else &call.rbm.hidden
    load(layer, worker, &call.block, 0, call.n_rows, False)


cdef void infer_work(const Call* call, Worker* worker) noexcept nogil:
    cdef const RBM* rbm = call.rbm
    cdef const Layer* source = &rbm.visible if call.upward else &rbm.hidden
    cdef Py_ssize_t width = rbm.hidden.size if call.upward else rbm.visible.size
    cdef Output output = Output(NULL, width, PANEL, NULL, not call.upward, NULL)
    cdef Py_ssize_t first = 0
    cdef int n_rows
    while first < call.n_rows:
        n_rows = min(rbm.hidden.capacity, call.n_rows - first)
        output.values = call.out + first * width
        load(source, worker, &call.block, first, n_rows, False)
        if call.upward:
            up(rbm, worker, 0, n_rows, False, &output)
        else:
            down(rbm, worker, 0, n_rows, False, &output)
        first += n_rows


cdef void reconstruct_work(const Call* call, Worker* worker) noexcept nogil:
    reconstruct(call.rbm, worker, &call.block, call.n_rows, call.out, False)


cdef void terms_work(const Call* call, Worker* worker) noexcept nogil:
    reconstruct(call.rbm, worker, &call.block, call.n_rows, call.inputs, True)
    find_input_terms(
        &call.rbm.visible, worker, call.targets, call.n_rows, call.inputs, call.out
    )


cdef void round_work(const Call* call, Worker* worker) noexcept nogil:
    cdef Py_ssize_t tile, n = call.rbm.rounded.n_tiles
    for tile in range(share_start(worker, n), share_stop(worker, n)):
        round_weights(call.rbm, call.training, tile, UINT64_MAX)
    barrier()
    settle_steps(call.rbm, call.training, worker)


cdef void sweep_work(const Call* call, Worker* worker) noexcept nogil:
    cdef int _step
    for _step in range(call.chain.n_steps):
        if call.upward:
            up(call.rbm, worker, 0, call.n_rows, True, NULL)
        down(call.rbm, worker, 0, call.n_rows, True, NULL)


cdef void complete_work(const Call* call, Worker* worker) noexcept nogil:
    complete_rows(call.conditional, worker, call.n_rows)


cdef void train_work(const Call* call, Worker* worker) noexcept nogil:
    train(call.rbm, call.training, worker, call.chain, &call.block, &call.batches)


cdef void cells_work(const Call* call, Worker* worker) noexcept nogil:
    train_on_cells(
        call.rbm, call.training, worker, call.chain, &call.cells, &call.batches
    )


cdef void gather_work(const Call* call, Worker* worker) noexcept nogil:
    gather_statistics(
        call.rbm, call.training, worker, &call.block, call.n_rows, call.values,
        call.chain.samples_data,
    )


cdef void match_work(const Call* call, Worker* worker) noexcept nogil:
    match_statistics(call.rbm, call.training, worker, call.n_rows, call.rate)


cdef void temper_work(const Call* call, Worker* worker) noexcept nogil:
    temper(call.chain.replicas, worker, call.n_rows, call.chain.n_steps)


cdef void anneal_work(const Call* call, Worker* worker) noexcept nogil:
    anneal(call.chain.replicas, worker, call.n_rows, call.values, call.chain.n_steps)


cdef void odds_work(const Call* call, Worker* worker) noexcept nogil:
    cdef const Replicas* chains = call.chain.replicas
    find_inputs(chains, worker, call.n_rows)
    flip_rows(
        &chains.rbm, worker, chains.hidden_inputs,
        share_start(worker, call.n_rows), share_stop(worker, call.n_rows), call.out,
    )


cdef void sample_up_work(const Call* call, Worker* worker) noexcept nogil:
    load_work(call, worker)
    up(call.rbm, worker, 0, call.n_rows, True, NULL)


cdef void forward_work(const Call* call, Worker* worker) noexcept nogil:
    load_work(call, worker)
    forward(call.rbm, worker, call.n_rows, call.noise, call.out, call.slopes)


cdef void pool_work(const Call* call, Worker* worker) noexcept nogil:
    pool_images(call.rbm, call.pooling, worker, call.values, call.n_rows, call.out)


cdef void learn_work(const Call* call, Worker* worker) noexcept nogil:
    cdef const Training* training = call.training
    cdef Optimizer optimizer
    accumulate(call.rbm, training, worker, 0, call.n_rows)
    if call.applies:
        optimizer = for_update(training.optimizer, call.rate, call.batches.n_updates)
        learn_weights(call.rbm, training, worker, call.n_rows, &optimizer)
        learn_units(call.rbm, training, worker, optimizer, 1)
    else:
        learn_weights(call.rbm, training, worker, call.n_rows, NULL)


cdef class Kernels:
    """A network's arrays, bound to the kernels."""

    cdef RBM rbm, fast_rbm
    cdef Training training
    cdef Replicas replicas
    cdef Chain chain
    cdef float[:, ::1] scratch
    cdef uint32_t[:, ::1] claims
    cdef object owners, replicas_owner  # The structs point into their memory.
    cdef uint64_t seed
    cdef public uint64_t n_draws, n_updates
    cdef public int n_threads  # It may be lowered between calls.

    def __init__(self, arrays, uint64_t seed, int n_threads):
        self.owners = [arrays]
        self.rbm = as_rbm(arrays)
        self.chain = Chain(1, False, False, &self.rbm, NULL, 0, 0)
        self.scratch = arrays.scratch
        self.claims = arrays.claims
        self.n_threads = n_threads
        self.seed = seed
        self.fill_copies()

    def rebind(self, arrays):
        """Take up arrays that the layers have gained."""
        self.rbm = as_rbm(arrays)

    cdef void fill_copies(self) noexcept:
        """Fill the 16-bit copies, which the updates then keep up to date."""
        cdef Call call = self.call_of(0)
        if self.rbm.rounded.isa:
            self.run(round_work, &call)

    def load(self, block, bint visible):
        """Set the first states of a layer."""
        cdef Call call = self.call_for(block, visible)
        self.run(load_work, &call)

    def infer(self, block, bint upward, out):
        """Write the hidden means of visible rows, or visible inputs of hidden ones."""
        cdef Call call = self.call_for(block, upward)
        cdef RBM exact = self.rbm
        exact.rounded.isa = FLOAT32
        call.rbm, call.out = &exact, floats(out)
        self.run(infer_work, &call)

    def reconstruct(self, block, out):
        """Write the visible means that the hidden means of the rows lead to."""
        cdef Call call = self.call_for(block, True)
        call.out = floats(out)
        self.run(reconstruct_work, &call)

    def find_input_terms(self, block, targets, low, high, inputs, out):
        """Write the inputs that reconstruct the rows, and their terms in the error."""
        cdef Call call = self.call_for(block, True)
        cdef RBM exact = self.rbm
        exact.rounded.isa = FLOAT32
        call.rbm = &exact
        call.targets = Targets(floats(targets), floats(low), floats(high))
        call.inputs = floats(inputs)
        call.out = floats(out)
        self.run(terms_work, &call)

    def sweep(self, int n_rows, int n_steps, bint upward):
        """Sample the visible layer, each time after the hidden one if `upward`."""
        cdef Call call = self.call_of(n_rows)
        call.upward, call.chain.n_steps = upward, n_steps
        self.run(sweep_work, &call)

    def prepare_tempering(self, arrays):
        self.replicas_owner = arrays
        self.replicas = as_replicas(arrays)
        self.chain.replicas = &self.replicas

    def load_replicas(self, block):
        cdef Call call = self.call_for(block, True)
        call.rbm = &self.replicas.rbm
        self.run(load_work, &call)

    def temper(self, int n_chains, int n_steps):
        cdef Call call = self.call_of(n_chains)
        call.chain.n_steps = n_steps
        self.run(temper_work, &call)

    def anneal(self, int n_rows, betas):
        cdef Call call = self.call_of(n_rows)
        call.values, call.chain.n_steps = floats(betas), len(betas)
        self.run(anneal_work, &call)

    def find_log_odds(self, out):
        """Write each binary unit's log-odds, given the rest of its tempered row."""
        cdef Call call = self.call_of(len(out))
        call.out = floats(out)
        self.run(odds_work, &call)

    def complete(self, arrays, int n_rows, int burn_in, int n_steps):
        """Draw the free variables of a finite visible layer, one at a time."""
        cdef Conditional conditional = as_conditional(arrays, &self.rbm)
        cdef Call call = self.call_of(n_rows)
        conditional.burn_in, conditional.n_steps = burn_in, n_steps
        call.conditional = &conditional
        self.run(complete_work, &call)

    def prepare_training(self, arrays, rule):
        self.owners.append(arrays)
        self.training = as_training(arrays, rule)
        self.chain.n_steps, self.chain.persistent = rule.n_gibbs_steps, rule.persistent
        self.chain.samples_data = rule.samples_data
        self.chain.restart_share = rule.restart_share
        self.chain.restart_period = rule.restart_period
        if self.training.weights.with_fast:
            self.fast_rbm = self.rbm
            self.fast_rbm.weights = self.training.weights.with_fast
            self.fast_rbm.rounded = self.training.rounded_with_fast
            self.fast_rbm.visible.bias = self.training.visible.bias.with_fast
            self.fast_rbm.hidden.bias = self.training.hidden.bias.with_fast
            self.chain.rbm = &self.fast_rbm
            self.fill_copies()

    def train(
        self,
        block,
        const int64_t[::1] bounds,
        const uint8_t[::1] ends_batch,
        const double[::1] learning_rates,
        const double[::1] batch_weights,
        const float[::1] row_weights,
        cells=None,
    ):
        """Train on whole rows, or on the block's stored cells if there are `cells`."""
        cdef Call call = self.call_for(block, True)
        cdef Py_ssize_t i, n = learning_rates.shape[0]
        call.batches = Batches(
            n, &bounds[0], &ends_batch[0], &learning_rates[0], &batch_weights[0],
            &row_weights[0], self.n_updates,
        )
        if cells is None:
            self.run(train_work, &call)
        else:
            call.cells = as_cells(cells)
            self.run(cells_work, &call)
        for i in range(n):
            self.n_updates += ends_batch[i]

    def gather(self, block, row_weights, products):
        """Add rows to the sums of single units, and to the `products` of pairs."""
        cdef Call call = self.call_for(block, True)
        cdef Training training = self.training
        training.pending = floats(products)
        call.training, call.values = &training, floats(row_weights)
        self.run(gather_work, &call)

    def match(self, int n_chains, double rate):
        cdef Call call = self.call_of(n_chains)
        call.rate = rate
        self.run(match_work, &call)

    def sample_up(self, block):
        cdef Call call = self.call_for(block, True)
        self.run(sample_up_work, &call)

    def forward(self, block, float noise, values, slopes):
        cdef Call call = self.call_for(block, True)
        call.noise, call.out, call.slopes = noise, floats(values), floats(slopes)
        self.run(forward_work, &call)

    def pool(self, arrays, totals, images, out):
        """Write the pooled hidden means of the images' windows."""
        cdef Pooling pooling = as_pooling(arrays, totals)
        cdef Call call = self.call_of(len(images))
        call.pooling, call.values, call.out = &pooling, floats(images), floats(out)
        self.run(pool_work, &call)

    def learn(self, int n_rows, double rate, bint applies):
        """Take in the visible states and hidden means that are in place."""
        cdef Call call = self.call_of(n_rows)
        call.rate, call.applies, call.batches.n_updates = rate, applies, self.n_updates
        self.run(learn_work, &call)
        self.n_updates += applies

    cdef Call call_of(self, Py_ssize_t n_rows) noexcept:
        cdef Call call
        call.rbm, call.training, call.chain = &self.rbm, &self.training, self.chain
        call.n_rows = n_rows
        return call

    cdef Call call_for(self, block, bint upward) except *:
        cdef Call call = self.call_of(block.n_rows)
        call.block, call.upward = as_block(block), upward
        return call

    cdef void run(self, Work work, const Call* call) noexcept:
        cdef uint64_t n_draws = self.n_draws
        self.claims[:, :] = 0
        with nogil, parallel(num_threads=self.n_threads):
            self.run_thread(work, call, n_draws)

    cdef void run_thread(
        self, Work work, const Call* call, uint64_t n_draws
    ) noexcept nogil:
        cdef int index = omp_get_thread_num()
        cdef Worker worker = Worker(
            index=index,
            count=omp_get_num_threads(),
            scratch=&self.scratch[index, 0],
            seed=self.seed,
            draw=n_draws,
            claims=<Claims*>&self.claims[0, 0],
            counter=0,
            n_finished=0,
        )
        cdef unsigned mode = flush_denormals()
        if call.rbm.rounded.isa == AMX:
            claim_amx()
        work(call, &worker)
        if call.rbm.rounded.isa == AMX:
            release_amx()
        restore_denormals(mode)
        if index == 0:
            self.n_draws = worker.draw
