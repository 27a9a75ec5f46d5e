"""The entry points from Python. Each runs one job in one OpenMP region.

The arrays are laid out by ``_engine.layout``, and nothing is allocated here.
"""

from cython.parallel cimport parallel
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

from .contrastive cimport Chain, Schedule, train
from .gibbs cimport Network, Report, down, up
from .gradients cimport Learner, Noise, Side
from .headers cimport (
    LANES, OPENMP_VERSION, PANEL, flush_denormals, omp_get_max_threads,
    omp_get_num_threads, omp_get_thread_num, restore_denormals, runs_avx2, runs_avx512,
)
from .layers cimport Block, Layer, load
from .optimizers cimport Optimizer, Parameter
from .products cimport uses_blas
from .team cimport Worker

VECTOR_LANES = LANES
USES_BLAS = uses_blas()
OPENMP = OPENMP_VERSION


def max_threads():
    return omp_get_max_threads()


def processor_runs():
    return {"baseline": True, "avx2": runs_avx2(), "avx512": runs_avx512()}


cdef struct Job:
    const Network* net
    Block block
    Py_ssize_t n_rows
    bint upward
    float* out
    Chain chain
    const Learner* learner
    Schedule schedule


ctypedef void (*Work)(const Job*, Worker*) noexcept nogil


cdef void load_work(const Job* job, Worker* worker) noexcept nogil:
    cdef const Layer* layer = &job.net.visible if job.upward else &job.net.hidden
    load(layer, worker, &job.block, 0, job.n_rows, False)


cdef void infer_work(const Job* job, Worker* worker) noexcept nogil:
    cdef const Network* net = job.net
    cdef const Layer* source = &net.visible if job.upward else &net.hidden
    cdef Py_ssize_t width = net.hidden.size if job.upward else net.visible.size
    cdef Report report = Report(NULL, width, PANEL, NULL, not job.upward)
    cdef Py_ssize_t first = 0
    cdef int n_rows
    while first < job.n_rows:
        n_rows = min(net.hidden.capacity, job.n_rows - first)
        report.values = job.out + first * width
        load(source, worker, &job.block, first, n_rows, False)
        if job.upward:
            up(net, worker, 0, n_rows, False, &report)
        else:
            down(net, worker, 0, n_rows, False, &report)
        first += n_rows


cdef void sweep_work(const Job* job, Worker* worker) noexcept nogil:
    cdef int _step
    for _step in range(job.chain.n_steps):
        if job.upward:
            up(job.net, worker, 0, job.n_rows, True, NULL)
        down(job.net, worker, 0, job.n_rows, True, NULL)


cdef void train_work(const Job* job, Worker* worker) noexcept nogil:
    train(job.net, job.learner, worker, job.chain, &job.block, &job.schedule)


cdef class Machine:
    """A network's arrays, bound to the kernels."""

    cdef Network net
    cdef Learner learner
    cdef Chain chain
    cdef float[:, ::1] scratch
    cdef object arrays, learner_arrays  # own the memory that the structs point to
    cdef uint64_t seed
    cdef public uint64_t n_draws, n_updates

    def __init__(self, arrays, uint64_t seed):
        self.arrays = arrays
        self.net = Network(
            as_layer(arrays.visible), as_layer(arrays.hidden), floats(arrays.weights)
        )
        self.scratch = arrays.scratch
        self.seed = seed

    def load(self, block, bint visible):
        """Set the first states of a layer."""
        cdef Job job = self.job_for(block, visible)
        self.run(load_work, &job)

    def infer(self, block, bint upward, out):
        """Write the hidden means of visible rows, or visible inputs of hidden ones."""
        cdef Job job = self.job_for(block, upward)
        job.out = floats(out)
        self.run(infer_work, &job)

    def sweep(self, int n_rows, int n_steps, bint upward):
        """Sample the visible layer, each time after the hidden one if `upward`."""
        cdef Job job
        job.net, job.n_rows, job.upward = &self.net, n_rows, upward
        job.chain = Chain(n_steps, False, False)
        self.run(sweep_work, &job)

    def prepare_training(self, arrays, rule):
        self.learner_arrays = arrays
        self.chain = Chain(rule.n_gibbs_steps, rule.persistent, rule.samples_data)
        self.learner = Learner(
            optimizer=Optimizer(rule.adam, rule.momentum, rule.gradient_clip, 0, 0),
            weights=as_parameter(arrays.weights),
            visible=as_side(arrays.visible),
            hidden=as_side(arrays.hidden),
            noise=Noise(
                learned=arrays.learns_noise,
                pace=rule.noise_pace,
                log_variance=as_parameter(arrays.log_variance),
                floor=floats(arrays.log_variance_floor),
                ceiling=floats(arrays.log_variance_ceiling),
                squares=floats(arrays.squares),
                coupling=floats(arrays.coupling),
            ),
            center=rule.center,
            alpha=rule.alpha,
            sparsity_target=rule.sparsity_target,
            sparsity_cost=rule.sparsity_cost,
            offset_rate=rule.offset_rate,
            row_weights=floats(arrays.row_weights),
            hidden_means=floats(arrays.hidden_means),
            column_nonzero=words(arrays.column_nonzero),
            activity=floats(arrays.activity),
            pending=floats(arrays.pending),
        )

    def train(
        self,
        block,
        const int64_t[::1] bounds,
        const uint8_t[::1] ends_batch,
        const double[::1] rates,
        const double[::1] batch_weights,
        const float[::1] row_weights,
    ):
        cdef Job job = self.job_for(block, True)
        cdef Py_ssize_t turn
        job.learner, job.chain = &self.learner, self.chain
        job.schedule = Schedule(
            rates.shape[0], &bounds[0], &ends_batch[0], &rates[0], &batch_weights[0],
            &row_weights[0], self.n_updates,
        )
        self.run(train_work, &job)
        for turn in range(rates.shape[0]):
            self.n_updates += ends_batch[turn]

    cdef Job job_for(self, block, bint upward) except *:
        cdef const int64_t[::1] indices, indptr
        cdef Job job
        job.net, job.n_rows, job.upward = &self.net, block.n_rows, upward
        job.block = Block(floats(block.values), NULL, NULL)
        if block.indptr is not None:
            indices, indptr = block.indices, block.indptr
            job.block.indices, job.block.indptr = &indices[0], &indptr[0]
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
        work(job, &worker)
        restore_denormals(mode)
        if index == 0:
            self.n_draws = worker.draw


cdef float* floats(array) except? NULL:
    """The start of a contiguous float32 array, or NULL for None."""
    if array is None:
        return NULL
    if not array.flags.c_contiguous:
        raise ValueError("The engine takes contiguous arrays.")
    cdef const float[::1] flat = array.reshape(-1)
    return <float*>&flat[0]


cdef uint64_t* words(uint64_t[:, ::1] array) noexcept:
    return &array[0, 0]


cdef Layer as_layer(arrays) except *:
    cdef const int32_t[::1] kinds = arrays.kinds
    cdef const uint32_t[::1] panel_kinds = arrays.panel_kinds
    return Layer(
        size=arrays.size,
        n_panels=panel_kinds.shape[0],
        kinds=&kinds[0],
        low=floats(arrays.low),
        high=floats(arrays.high),
        bias=floats(arrays.bias),
        noise_variance=floats(arrays.noise_variance),
        precision=floats(arrays.precision),
        panel_kinds=&panel_kinds[0],
        states=floats(arrays.states),
        nonzero=words(arrays.nonzero),
        capacity=arrays.states.shape[0],
        stride=arrays.states.shape[1],
    )


cdef Parameter as_parameter(arrays) except *:
    return Parameter(
        floats(arrays.values), floats(arrays.velocity), floats(arrays.square)
    )


cdef Side as_side(arrays) except *:
    return Side(
        as_parameter(arrays.bias),
        floats(arrays.offset),
        floats(arrays.difference),
        floats(arrays.drift),
    )
