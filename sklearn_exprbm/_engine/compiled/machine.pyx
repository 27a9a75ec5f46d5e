"""The entry points from Python. Each runs one job in one OpenMP region.

The arrays are laid out by ``_engine.cpu.layout``, and nothing is allocated here.
"""

from cython cimport floating
from cython.parallel cimport parallel, prange
from libc.stdint cimport UINT64_MAX, int64_t, uint8_t, uint64_t

from .activations cimport Kind
from .annealing cimport anneal
from .binding cimport (
    as_block, as_cells, as_imputer, as_learner, as_network, as_pooling, as_tempered,
    floats,
)
from .columns cimport compress_rows, describe_columns, scale_columns
from .contrastive cimport Chain, Schedule, train
from .doubles cimport CHUNK_ROWS, SparseProduct, multiply_chunk
from .flips cimport flip_rows
from .forward cimport forward
from .gibbs cimport TILE_ROWS, Network, Output, down, up
from .gradients cimport (
    Learner, accumulate, learn_units, learn_weights, round_weights, settle_steps,
)
from .headers cimport (
    AMX, FLOAT32, LANES, MULTIPLY_ADD, OPENMP_VERSION, PANEL, SLAB, VNNI, barrier,
    claim_amx, flush_denormals, omp_get_max_threads, omp_get_num_threads,
    omp_get_thread_num, release_amx, restore_denormals, runs_amx, runs_avx2,
    runs_avx512, runs_vnni,
)
from .layers cimport Block, Layer, load
from .missing cimport Imputer
from .observed cimport Cells, train_on_cells
from .optimizers cimport Optimizer, for_update
from .pooling cimport Pooling, pool_images
from .products cimport uses_blas
from .statistics cimport gather_statistics, match_statistics
from .team cimport Worker, share_start, share_stop
from .tempered cimport Tempered, find_inputs
from .tempering cimport temper

VECTOR_LANES = LANES
WINDOWS_IN_TILE = TILE_ROWS
VALUES_IN_SLAB = SLAB
ROUTES = dict(avx2=MULTIPLY_ADD, avx512=MULTIPLY_ADD, vnni=VNNI, amx=AMX)
USES_BLAS = uses_blas()
OPENMP = OPENMP_VERSION
GROUP_KIND, TABLE_KIND = Kind.GROUP, Kind.TABLE
UNIT_KINDS = dict(
    bernoulli=Kind.BERNOULLI, tanh=Kind.TANH, noisy_tanh=Kind.NOISY_TANH,
    arcsinh=Kind.ARCSINH, symsqu=Kind.SYMSQU, gaussian=Kind.GAUSSIAN,
    softplus=Kind.SOFTPLUS, relu=Kind.RELU, requ=Kind.REQU, symqu=Kind.SYMQU,
    exp=Kind.EXP, sinh=Kind.SINH, poisson=Kind.POISSON, nrelu=Kind.NRELU,
    drelu=Kind.DRELU,
)


def max_threads():
    return omp_get_max_threads()


def processor_runs():
    return dict(
        baseline=True, avx2=runs_avx2(), avx512=runs_avx512(), vnni=runs_vnni(),
        amx=runs_amx(),
    )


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


def compress(
    const floating[:, ::1] block,
    double[::1] values,
    int64_t[::1] indices,
    int64_t[::1] indptr,
):
    cdef bint has_room
    with nogil:
        has_room = compress_rows(block, values, indices, indptr)
    return has_room


def multiply_doubles(
    const double[::1] values,
    const int64_t[::1] indices,
    const int64_t[::1] indptr,
    const double[:, :, ::1] weights,
    const double[::1] bias,
    Py_ssize_t slab_rows,
    int kind,
    int n_threads,
    double[:, ::1] out,
):
    cdef Py_ssize_t chunk, n_chunks = (out.shape[0] + CHUNK_ROWS - 1) // CHUNK_ROWS
    cdef SparseProduct job = SparseProduct(
        &values[0], &indices[0], &indptr[0], &weights[0, 0, 0], &bias[0], out.shape[0],
        weights.shape[1], slab_rows, out.shape[1], kind, &out[0, 0],
    )
    for chunk in prange(n_chunks, nogil=True, num_threads=n_threads):
        multiply_chunk(&job, chunk)


cdef struct Job:
    const Network* net
    Block block
    Py_ssize_t n_rows
    bint upward
    float* out
    float* slopes
    float noise
    bint applies
    const float* values  # the rows' weights, the betas, or images
    double rate
    Chain chain
    const Learner* learner
    Schedule schedule
    const Pooling* pooling
    Cells cells


ctypedef void (*Work)(const Job*, Worker*) noexcept nogil


cdef void load_work(const Job* job, Worker* worker) noexcept nogil:
    cdef const Layer* layer = &job.net.visible if job.upward else &job.net.hidden
    load(layer, worker, &job.block, 0, job.n_rows, False)


cdef void infer_work(const Job* job, Worker* worker) noexcept nogil:
    cdef const Network* net = job.net
    cdef const Layer* source = &net.visible if job.upward else &net.hidden
    cdef Py_ssize_t width = net.hidden.size if job.upward else net.visible.size
    cdef Output output = Output(NULL, width, PANEL, NULL, not job.upward, NULL)
    cdef Py_ssize_t first = 0
    cdef int n_rows
    while first < job.n_rows:
        n_rows = min(net.hidden.capacity, job.n_rows - first)
        output.values = job.out + first * width
        load(source, worker, &job.block, first, n_rows, False)
        if job.upward:
            up(net, worker, 0, n_rows, False, &output)
        else:
            down(net, worker, 0, n_rows, False, &output)
        first += n_rows


cdef void round_work(const Job* job, Worker* worker) noexcept nogil:
    cdef Py_ssize_t tile, n = job.net.rounded.n_tiles
    for tile in range(share_start(worker, n), share_stop(worker, n)):
        round_weights(job.net, job.learner, tile, UINT64_MAX)
    barrier()
    settle_steps(job.net, job.learner, worker)


cdef void sweep_work(const Job* job, Worker* worker) noexcept nogil:
    cdef int _step
    for _step in range(job.chain.n_steps):
        if job.upward:
            up(job.net, worker, 0, job.n_rows, True, NULL)
        down(job.net, worker, 0, job.n_rows, True, NULL)


cdef void train_work(const Job* job, Worker* worker) noexcept nogil:
    train(job.net, job.learner, worker, job.chain, &job.block, &job.schedule)


cdef void cells_work(const Job* job, Worker* worker) noexcept nogil:
    train_on_cells(job.net, job.learner, worker, job.chain, &job.cells, &job.schedule)


cdef void gather_work(const Job* job, Worker* worker) noexcept nogil:
    gather_statistics(
        job.net, job.learner, worker, &job.block, job.n_rows, job.values, job.chain
    )


cdef void match_work(const Job* job, Worker* worker) noexcept nogil:
    match_statistics(job.net, job.learner, worker, job.n_rows, job.rate)


cdef void temper_work(const Job* job, Worker* worker) noexcept nogil:
    temper(job.chain.tempered, worker, job.n_rows, job.chain.n_steps)


cdef void anneal_work(const Job* job, Worker* worker) noexcept nogil:
    anneal(job.chain.tempered, worker, job.n_rows, job.values, job.chain.n_steps)


cdef void odds_work(const Job* job, Worker* worker) noexcept nogil:
    cdef const Tempered* chains = job.chain.tempered
    find_inputs(chains, worker, job.n_rows)
    flip_rows(
        &chains.net, worker, chains.hidden_inputs,
        share_start(worker, job.n_rows), share_stop(worker, job.n_rows), job.out,
    )


cdef void sample_up_work(const Job* job, Worker* worker) noexcept nogil:
    load_work(job, worker)
    up(job.net, worker, 0, job.n_rows, True, NULL)


cdef void forward_work(const Job* job, Worker* worker) noexcept nogil:
    load_work(job, worker)
    forward(job.net, worker, job.n_rows, job.noise, job.out, job.slopes)


cdef void pool_work(const Job* job, Worker* worker) noexcept nogil:
    pool_images(job.net, job.pooling, worker, job.values, job.n_rows, job.out)


cdef void learn_work(const Job* job, Worker* worker) noexcept nogil:
    cdef const Learner* learner = job.learner
    cdef Optimizer optimizer
    accumulate(job.net, learner, worker, 0, job.n_rows)
    if job.applies:
        optimizer = for_update(learner.optimizer, job.rate, job.schedule.n_updates)
        learn_weights(job.net, learner, worker, job.n_rows, &optimizer)
        learn_units(job.net, learner, worker, optimizer, 1)
    else:
        learn_weights(job.net, learner, worker, job.n_rows, NULL)


cdef class Machine:
    """A network's arrays, bound to the kernels."""

    cdef Network net, fast_net
    cdef Learner learner
    cdef Tempered tempered
    cdef Imputer imputer
    cdef Chain chain
    cdef float[:, ::1] scratch
    cdef object owners, tempered_owner  # of the memory that the structs point to
    cdef uint64_t seed
    cdef public uint64_t n_draws, n_updates

    def __init__(self, arrays, uint64_t seed):
        self.owners = [arrays]
        self.net = as_network(arrays)
        self.chain = Chain(1, False, False, &self.net, NULL, NULL, 0, 0)
        self.scratch = arrays.scratch
        self.seed = seed
        self.fill_copies()

    def rebind(self, arrays):
        """Take up arrays that the layers have gained."""
        self.net = as_network(arrays)

    cdef void fill_copies(self) noexcept:
        """Fill the 16-bit copies, which the updates then keep up to date."""
        cdef Job job = self.job_of(0)
        if self.net.rounded.route:
            self.run(round_work, &job)

    def load(self, block, bint visible):
        """Set the first states of a layer."""
        cdef Job job = self.job_for(block, visible)
        self.run(load_work, &job)

    def infer(self, block, bint upward, out):
        """Write the hidden means of visible rows, or visible inputs of hidden ones."""
        cdef Job job = self.job_for(block, upward)
        cdef Network exact = self.net
        exact.rounded.route = FLOAT32
        job.net, job.out = &exact, floats(out)
        self.run(infer_work, &job)

    def sweep(self, int n_rows, int n_steps, bint upward):
        """Sample the visible layer, each time after the hidden one if `upward`."""
        cdef Job job = self.job_of(n_rows)
        job.upward, job.chain.n_steps = upward, n_steps
        self.run(sweep_work, &job)

    def prepare_tempering(self, arrays):
        self.tempered_owner = arrays
        self.tempered = as_tempered(arrays)
        self.chain.tempered = &self.tempered

    def load_tempered(self, block):
        cdef Job job = self.job_for(block, True)
        job.net = &self.tempered.net
        self.run(load_work, &job)

    def temper(self, int n_chains, int n_steps):
        cdef Job job = self.job_of(n_chains)
        job.chain.n_steps = n_steps
        self.run(temper_work, &job)

    def anneal(self, int n_rows, betas):
        cdef Job job = self.job_of(n_rows)
        job.values, job.chain.n_steps = floats(betas), len(betas)
        self.run(anneal_work, &job)

    def find_log_odds(self, out):
        """Write each binary unit's log-odds, given the rest of its tempered row."""
        cdef Job job = self.job_of(len(out))
        job.out = floats(out)
        self.run(odds_work, &job)

    def prepare_imputation(self, arrays):
        self.owners.append(arrays)
        self.imputer = as_imputer(arrays)
        self.chain.imputer = &self.imputer

    def prepare_training(self, arrays, rule):
        self.owners.append(arrays)
        self.learner = as_learner(arrays, rule)
        self.chain.n_steps, self.chain.persistent = rule.n_gibbs_steps, rule.persistent
        self.chain.samples_data = rule.samples_data
        self.chain.restart_share = rule.restart_share
        self.chain.restart_period = rule.restart_period
        if self.learner.weights.with_fast:
            self.fast_net = self.net
            self.fast_net.weights = self.learner.weights.with_fast
            self.fast_net.rounded = self.learner.rounded_with_fast
            self.fast_net.visible.bias = self.learner.visible.bias.with_fast
            self.fast_net.hidden.bias = self.learner.hidden.bias.with_fast
            self.chain.net = &self.fast_net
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
        cdef Job job = self.job_for(block, True)
        cdef Py_ssize_t i, n = learning_rates.shape[0]
        job.schedule = Schedule(
            n, &bounds[0], &ends_batch[0], &learning_rates[0], &batch_weights[0],
            &row_weights[0], self.n_updates,
        )
        if cells is None:
            self.run(train_work, &job)
        else:
            job.cells = as_cells(cells)
            self.run(cells_work, &job)
        for i in range(n):
            self.n_updates += ends_batch[i]

    def gather(self, block, row_weights, products):
        """Add rows to the sums of single units, and to the `products` of pairs."""
        cdef Job job = self.job_for(block, True)
        cdef Learner learner = self.learner
        learner.pending = floats(products)
        job.learner, job.values = &learner, floats(row_weights)
        self.run(gather_work, &job)

    def match(self, int n_chains, double rate):
        cdef Job job = self.job_of(n_chains)
        job.rate = rate
        self.run(match_work, &job)

    def sample_up(self, block):
        cdef Job job = self.job_for(block, True)
        self.run(sample_up_work, &job)

    def forward(self, block, float noise, values, slopes):
        cdef Job job = self.job_for(block, True)
        job.noise, job.out, job.slopes = noise, floats(values), floats(slopes)
        self.run(forward_work, &job)

    def pool(self, arrays, totals, images, out):
        """Write the pooled hidden means of the images' windows."""
        cdef Pooling pooling = as_pooling(arrays, totals)
        cdef Job job = self.job_of(len(images))
        job.pooling, job.values, job.out = &pooling, floats(images), floats(out)
        self.run(pool_work, &job)

    def learn(self, int n_rows, double rate, bint applies):
        """Take in the visible states and hidden means that are in place."""
        cdef Job job = self.job_of(n_rows)
        job.rate, job.applies, job.schedule.n_updates = rate, applies, self.n_updates
        self.run(learn_work, &job)
        self.n_updates += applies

    cdef Job job_of(self, Py_ssize_t n_rows) noexcept:
        cdef Job job
        job.net, job.learner, job.chain = &self.net, &self.learner, self.chain
        job.n_rows = n_rows
        return job

    cdef Job job_for(self, block, bint upward) except *:
        cdef Job job = self.job_of(block.n_rows)
        job.block, job.upward = as_block(block), upward
        return job

    cdef void run(self, Work work, const Job* job) noexcept:
        cdef uint64_t n_draws = self.n_draws
        with nogil, parallel(num_threads=self.scratch.shape[0]):
            self.run_thread(work, job, n_draws)

    cdef void run_thread(
        self, Work work, const Job* job, uint64_t n_draws
    ) noexcept nogil:
        cdef int index = omp_get_thread_num()
        cdef Worker worker = Worker(
            index, omp_get_num_threads(), &self.scratch[index, 0], self.seed, n_draws
        )
        cdef unsigned mode = flush_denormals()
        if job.net.rounded.route == AMX:
            claim_amx()
        work(job, &worker)
        if job.net.rounded.route == AMX:
            release_amx()
        restore_denormals(mode)
        if index == 0:
            self.n_draws = worker.draw
