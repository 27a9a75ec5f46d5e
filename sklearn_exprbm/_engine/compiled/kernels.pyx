"""The entry points from Python.

The arrays are laid out by ``_engine.cpu.layout``, and nothing is allocated here.
"""

from cython cimport floating
from cython.parallel cimport parallel
from libc.stdint cimport UINT64_MAX, int64_t, uint8_t, uint64_t
from libc.string cimport memset

from .binding cimport (
    as_block, as_cells, as_pooling, as_rbm, as_replicas, as_training, floats, int32s,
    uint32s,
)
from .headers cimport (
    AMX, FLOAT32, LANES, MULTIPLY_ADD, OPENMP_VERSION, SLAB, VNNI, barrier, claim_amx,
    flush_denormals, is_granted_amx, omp_get_max_threads, omp_get_num_threads,
    omp_get_thread_num, release_amx, restore_denormals, runs_amx, runs_avx2,
    runs_avx512, runs_vnni,
)
from .linalg.columns cimport describe_columns, scale_columns
from .linalg.products cimport uses_blas
from .sampling.annealing cimport anneal
from .sampling.conditional cimport Conditional, complete_rows
from .sampling.flips cimport flip_rows
from .sampling.gibbs cimport RBM, down, find_inputs, pass_means, up
from .sampling.pooling cimport TILE_ROWS, Pooling, pool_images
from .sampling.replicas cimport Replicas
from .sampling.tempering cimport temper
from .team cimport Claims, Worker, share_start, share_stop
from .training.contrastive cimport Batches, Chain, train
from .training.forward cimport forward
from .training.gradients cimport Training, learn, round_weights, settle_steps
from .training.observed cimport Cells, train_on_cells
from .training.optimizers cimport Optimizer, for_update
from .training.statistics cimport add_phase, gather_statistics
from .units.activations cimport Kind
from .units.errors cimport find_input_terms
from .units.layers cimport Block, Group, Layer, load

VECTOR_LANES = LANES
WINDOWS_IN_TILE = TILE_ROWS
VALUES_IN_SLAB = SLAB
ISA_CODES = dict(avx2=MULTIPLY_ADD, avx512=MULTIPLY_ADD, vnni=VNNI, amx=AMX)
USES_BLAS = uses_blas()
OPENMP = OPENMP_VERSION
# A built-in unit that is not named here runs from a table, like a user's own.
TABLE_KIND = Kind.TABLE
UNIT_KINDS = dict(
    bernoulli=Kind.BERNOULLI, tanh=Kind.TANH, noisy_tanh=Kind.NOISY_TANH,
    arcsinh=Kind.ARCSINH, symsqu=Kind.SYMSQU, gaussian=Kind.GAUSSIAN,
    softplus=Kind.SOFTPLUS, relu=Kind.RELU, requ=Kind.REQU, symqu=Kind.SYMQU,
    exp=Kind.EXP, sinh=Kind.SINH, poisson=Kind.POISSON, nrelu=Kind.NRELU,
    drelu=Kind.DRELU, sharp_softplus=Kind.SHARP_SOFTPLUS,
    categorical=Kind.GROUP, multinomial=Kind.GROUP, ordinal=Kind.GROUP,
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


cdef class Kernels:
    """A network's arrays, bound to the kernels.

    Each method opens one OpenMP region. There every thread makes its own `Worker`, and
    calls the same kernel with it. The kernel shares out the work, as in ``team.pxd``.
    """

    cdef RBM rbm, fast_rbm
    cdef Training training
    cdef Replicas replicas
    cdef Chain chain
    cdef float[:, ::1] scratch
    cdef Claims* claims
    cdef object owners, replicas_owner  # The structs point into their memory.
    cdef uint64_t seed
    cdef public uint64_t n_draws, n_updates
    cdef public int n_threads  # It may be lowered between calls.

    def __init__(self, arrays, uint64_t seed, int n_threads):
        self.owners = [arrays]
        self.rbm = as_rbm(arrays)
        self.scratch = arrays.scratch
        self.claims = <Claims*>uint32s(arrays.claims)
        self.n_threads = n_threads
        self.seed = seed
        self.fill_copies()

    def rebind(self, arrays):
        """Take up arrays that the layers have gained."""
        self.rbm = as_rbm(arrays)

    def prepare_tempering(self, arrays):
        self.replicas_owner = arrays
        self.replicas = as_replicas(arrays)
        self.chain.replicas = &self.replicas

    def prepare_training(self, arrays, rule):
        self.owners.append(arrays)
        self.training = as_training(arrays, rule)
        self.chain = Chain(
            rule.n_gibbs_steps, rule.persistent, rule.samples_data, &self.rbm, NULL,
            rule.restart_share, rule.restart_period,
        )
        if self.training.weights.with_fast:
            self.fast_rbm = self.rbm
            self.fast_rbm.weights = self.training.weights.with_fast
            self.fast_rbm.rounded = self.training.rounded_with_fast
            self.fast_rbm.visible.bias = self.training.visible.bias.with_fast
            self.fast_rbm.hidden.bias = self.training.hidden.bias.with_fast
            self.chain.rbm = &self.fast_rbm
            self.fill_copies()

    cdef void fill_copies(self) noexcept:
        """Fill any 16-bit copies, which the updates then keep up to date."""
        cdef Py_ssize_t tile = 0, n = self.rbm.rounded.n_tiles
        cdef Worker worker
        if not self.rbm.rounded.isa:
            return
        with nogil, parallel(num_threads=self.n_threads):
            worker = self.start()
            for tile in range(share_start(&worker, n), share_stop(&worker, n)):
                round_weights(&self.rbm, &self.training, tile, UINT64_MAX)
            barrier()
            settle_steps(&self.rbm, &self.training, &worker)
            self.finish(&worker)

    def load(self, block, bint visible):
        """Set the first states of a layer."""
        self.load_into(&self.rbm.visible if visible else &self.rbm.hidden, block)

    def load_replicas(self, block):
        self.load_into(&self.replicas.rbm.visible, block)

    cdef load_into(self, const Layer* layer, block):
        cdef Block rows = as_block(block)
        cdef Worker worker
        with nogil, parallel(num_threads=self.n_threads):
            worker = self.start()
            load(layer, &worker, &rows, 0, rows.n_rows, False)
            self.finish(&worker)

    def pass_means(
        self,
        block,
        float[:, ::1] out,
        bint goes_up=True,
        bint goes_down=True,
        bint gives_inputs=False,
    ):
        cdef Block rows = as_block(block)
        cdef RBM exact = self.rbm
        cdef Worker worker
        exact.rounded.isa = FLOAT32  # Means have no noise that would hide the rounding.
        with nogil, parallel(num_threads=self.n_threads):
            worker = self.start()
            pass_means(
                &exact, &worker, &rows, goes_up, goes_down, gives_inputs, &out[0, 0]
            )
            self.finish(&worker)

    def find_input_terms(
        self,
        const float[:, ::1] targets,
        const float[::1] low,
        const float[::1] high,
        float[:, ::1] inputs,
        float[:, ::1] out,
    ):
        cdef Worker worker
        with nogil, parallel(num_threads=self.n_threads):
            worker = self.start()
            find_input_terms(
                &self.rbm.visible, &worker, &targets[0, 0], &low[0], &high[0],
                out.shape[0], &inputs[0, 0], &out[0, 0],
            )
            self.finish(&worker)

    def sweep(self, int n_rows, int n_steps, bint goes_up=True, bint goes_down=True):
        """Take block Gibbs steps, or only one half of each."""
        cdef int _step = 0
        cdef Worker worker
        with nogil, parallel(num_threads=self.n_threads):
            worker = self.start()
            for _step in range(n_steps):
                if goes_up:
                    up(&self.rbm, &worker, 0, n_rows, True, NULL)
                if goes_down:
                    down(&self.rbm, &worker, 0, n_rows, True, NULL)
            self.finish(&worker)

    def temper(self, int n_chains, int n_steps):
        cdef Worker worker
        with nogil, parallel(num_threads=self.n_threads):
            worker = self.start()
            temper(&self.replicas, &worker, n_chains, n_steps)
            self.finish(&worker)

    def anneal(self, int n_rows, const float[::1] betas):
        cdef Worker worker
        with nogil, parallel(num_threads=self.n_threads):
            worker = self.start()
            anneal(&self.replicas, &worker, n_rows, &betas[0], betas.shape[0])
            self.finish(&worker)

    def find_log_odds(self, float[:, ::1] out):
        """Write each binary unit's log-odds, given the rest of its tempered row."""
        cdef Worker worker
        with nogil, parallel(num_threads=self.n_threads):
            worker = self.start()
            find_inputs(&self.replicas.rbm, &worker, out.shape[0])
            flip_rows(&self.replicas.rbm, &worker, out.shape[0], &out[0, 0])
            self.finish(&worker)

    def complete(self, variables, int n_rows, int burn_in, int n_steps):
        """Draw the free variables of a finite visible layer, one at a time."""
        cdef Conditional conditional = Conditional(
            len(variables), <const Group*>int32s(variables), burn_in, n_steps
        )
        cdef Worker worker
        with nogil, parallel(num_threads=self.n_threads):
            worker = self.start()
            complete_rows(&self.rbm, &worker, conditional, n_rows)
            self.finish(&worker)

    def train(
        self,
        block,
        const int64_t[::1] bounds,
        const uint8_t[::1] ends_batch,
        const double[::1] learning_rates,
        const double[::1] batch_weights,
        const float[::1] row_weights,
        cell_arrays=None,
    ):
        """Train on whole rows, or with `cell_arrays` on the block's stored cells."""
        cdef Block rows = as_block(block)
        cdef Batches batches = Batches(
            len(learning_rates), &bounds[0], &ends_batch[0], &learning_rates[0],
            &batch_weights[0], &row_weights[0], self.n_updates,
        )
        cdef Cells cells
        cdef bint skips_missing = cell_arrays is not None
        cdef Worker worker
        if skips_missing:
            cells = as_cells(cell_arrays, rows)
        with nogil, parallel(num_threads=self.n_threads):
            worker = self.start()
            if skips_missing:
                train_on_cells(
                    &self.rbm, &self.training, &worker, self.chain, &cells, &batches
                )
            else:
                train(&self.rbm, &self.training, &worker, self.chain, &rows, &batches)
            self.finish(&worker)
        self.n_updates += sum(ends_batch)

    def gather(self, block, const float[::1] row_weights, products):
        """Add rows to the sums of single units, and to the `products` of pairs."""
        cdef Block rows = as_block(block)
        cdef Training training = self.training
        cdef Worker worker
        training.pending = floats(products)
        with nogil, parallel(num_threads=self.n_threads):
            worker = self.start()
            gather_statistics(
                &self.rbm, &training, &worker, &rows, &row_weights[0],
                self.chain.samples_data,
            )
            self.finish(&worker)

    def match(self, int n_chains, double rate):
        """Add the chains, with negative weights, to the data's sums, and update."""
        cdef Optimizer optimizer = for_update(self.training.optimizer, rate, 0)
        cdef Worker worker
        with nogil, parallel(num_threads=self.n_threads):
            worker = self.start()
            add_phase(&self.rbm, &self.training, &worker, n_chains, &optimizer)
            self.finish(&worker)

    def forward(self, block, float noise, float[:, ::1] values, float[:, ::1] slopes):
        cdef Block rows = as_block(block)
        cdef Worker worker
        with nogil, parallel(num_threads=self.n_threads):
            worker = self.start()
            load(&self.rbm.visible, &worker, &rows, 0, rows.n_rows, False)
            forward(
                &self.rbm, &worker, rows.n_rows, noise, &values[0, 0], &slopes[0, 0]
            )
            self.finish(&worker)

    def learn(self, int n_rows, double rate, bint applies):
        """Take in the visible states and hidden means that are in place."""
        cdef Optimizer optimizer = for_update(
            self.training.optimizer, rate, self.n_updates
        )
        cdef const Optimizer* update = &optimizer if applies else NULL
        cdef Worker worker
        with nogil, parallel(num_threads=self.n_threads):
            worker = self.start()
            learn(&self.rbm, &self.training, &worker, 0, n_rows, update, 1)
            self.finish(&worker)
        self.n_updates += applies

    def pool(self, arrays, totals, images, out):
        """Write the pooled hidden means of the images' windows."""
        cdef Pooling pooling = as_pooling(arrays, totals)
        cdef const float* pixels = floats(images)
        cdef float* maps = floats(out)
        cdef Py_ssize_t n_images = len(images)
        cdef Worker worker
        with nogil, parallel(num_threads=self.n_threads):
            worker = self.start()
            pool_images(&self.rbm, &pooling, &worker, pixels, n_images, maps)
            self.finish(&worker)

    cdef Worker start(self) noexcept nogil:
        """Set up the calling thread of a parallel region."""
        cdef int index = omp_get_thread_num()
        if self.rbm.rounded.isa == AMX:
            claim_amx()
        return Worker(
            index=index,
            count=omp_get_num_threads(),
            scratch=&self.scratch[index, 0],
            seed=self.seed,
            draw=self.n_draws,
            claims=self.claims,
            counter=0,
            n_finished=0,
            float_mode=flush_denormals(),
        )

    cdef void finish(self, const Worker* worker) noexcept nogil:
        """Leave the calling thread as `start` found it."""
        if self.rbm.rounded.isa == AMX:
            release_amx()
        restore_denormals(worker.float_mode)
        # A kernel that claims tiles or draws numbers has passed a barrier by now. So no
        # other thread can still be claiming, or be about to read the count of draws.
        memset(self.claims + worker.index, 0, sizeof(Claims))
        if worker.index == 0 and worker.draw != self.n_draws:
            self.n_draws = worker.draw
