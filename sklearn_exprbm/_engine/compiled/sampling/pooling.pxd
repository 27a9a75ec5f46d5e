# The hidden means of every window of some images, pooled. A tile of windows is
# gathered, multiplied, activated and pooled while it is in the cache.

from libc.string cimport memcpy

from ..headers cimport ONE, PANEL, ZERO, Factor, at_least, in_floats, out_floats
from ..linalg.products cimport multiply
from ..team cimport Worker, share_start, share_stop
from ..units.activations cimport RELU
from ..units.layers cimport Layer, respond, rows_of, set_states, units_in
from ..units.randomness cimport Stream
from .gibbs cimport RBM, tile_at


cdef enum:
    TILE_ROWS = 36
    SHARED_WINDOWS = 8 * TILE_ROWS  # about this many go to a thread at a time


cdef struct Axis:
    Py_ssize_t length, patch, stride, dilation, pool, n_windows, n_pools


cdef struct Pooling:
    Axis y, x
    Py_ssize_t n_channels
    bint takes_max
    bint counts_active  # A pool is the share of its windows with a positive input.
    bint removes_baseline  # Each channel of a window has its own mean taken away.
    const float* offset  # a window's values are encoded as (value - offset) * gain
    const float* gain
    double* totals  # of the pool that each thread is in, a value for each hidden unit


cdef struct Tile:
    # Windows come pool by pool, so a tile holds a few runs that each share a pool.
    int n_windows, n_runs
    int stops[TILE_ROWS]
    bint opens[TILE_ROWS]  # the run has the first window of its pool
    float* outs[TILE_ROWS]  # where the pool goes if the run has its last, or NULL
    double shares[TILE_ROWS]  # of one window in the pool's mean


cdef inline void pool_images(
    const RBM* rbm,
    const Pooling* pooling,
    const Worker* worker,
    const float* images,
    Py_ssize_t n_images,
    float* out,
) noexcept nogil:
    """Each image has its own tiles, so no result depends on its neighbours."""
    cdef Axis y = pooling.y, x = pooling.x
    cdef Py_ssize_t n_pools = y.n_pools * x.n_pools
    cdef Py_ssize_t step = (SHARED_WINDOWS - 1) // (y.pool * x.pool) + 1
    cdef Py_ssize_t n_parts = (n_pools - 1) // step + 1
    cdef Py_ssize_t part, image, first, n = n_images * n_parts
    for part in range(share_start(worker, n), share_stop(worker, n)):
        image, first = part // n_parts, part % n_parts * step
        pool_part(
            rbm, pooling, worker,
            images + image * y.length * x.length * pooling.n_channels,
            first, min(first + step, n_pools),
            out + image * n_pools * rbm.hidden.size,
        )


cdef inline void pool_part(
    const RBM* rbm,
    const Pooling* pooling,
    const Worker* worker,
    const float* image,
    Py_ssize_t first_pool,
    Py_ssize_t stop_pool,
    float* out,
) noexcept nogil:
    cdef Axis y = pooling.y, x = pooling.x
    cdef Py_ssize_t pool, top, left, height, width, i, j, n_done
    cdef Py_ssize_t depth = pooling.n_channels
    cdef int first_row = worker.index * TILE_ROWS
    cdef const float* corner
    cdef Tile tile
    tile.n_windows = tile.n_runs = 0
    for pool in range(first_pool, stop_pool):
        top, left = pool // x.n_pools * y.pool, pool % x.n_pools * x.pool
        height, width = min(y.pool, y.n_windows - top), min(x.pool, x.n_windows - left)
        n_done = 0
        for i in range(top, top + height):
            for j in range(left, left + width):
                if tile.n_windows == TILE_ROWS:
                    pool_tile(rbm, pooling, worker, &tile)
                if n_done == 0 or tile.n_windows == 0:
                    tile.opens[tile.n_runs], tile.outs[tile.n_runs] = n_done == 0, NULL
                    tile.n_runs += 1
                corner = image + (i * y.stride * x.length + j * x.stride) * depth
                gather_window(&rbm.visible, pooling, corner, first_row + tile.n_windows)
                tile.n_windows += 1
                tile.stops[tile.n_runs - 1] = tile.n_windows
                n_done += 1
        tile.outs[tile.n_runs - 1] = out + pool * rbm.hidden.size
        tile.shares[tile.n_runs - 1] = 1 if pooling.takes_max else 1.0 / n_done
    pool_tile(rbm, pooling, worker, &tile)


cdef inline void gather_window(
    const Layer* layer, const Pooling* pooling, const float* corner, int row
) noexcept nogil:
    """Copy the window at this corner to a row of the visible states."""
    cdef float* raw = layer.states + row * layer.stride
    cdef float mean
    cdef Py_ssize_t i, j, line = pooling.x.patch * pooling.n_channels
    cdef Py_ssize_t image_line = pooling.x.length * pooling.n_channels
    image_line *= pooling.y.dilation
    for i in range(pooling.y.patch):
        if line == 1:  # A call would cost more than the copy.
            raw[i] = corner[i * image_line]
        else:
            memcpy(raw + i * line, corner + i * image_line, line * sizeof(float))
    for j in range(line if pooling.removes_baseline else 0):
        mean = ZERO
        for i in range(pooling.y.patch):
            mean += raw[i * line + j]
        mean /= pooling.y.patch
        for i in range(pooling.y.patch):
            raw[i * line + j] -= mean


cdef inline void encode_windows(
    const Layer* layer, const Pooling* pooling, int first_row, int n_rows
) noexcept nogil:
    """This waits for a whole tile, since reading what was just copied would stall."""
    cdef float values[PANEL]
    cdef const float* raw
    cdef Py_ssize_t panel, at, j
    cdef int row
    for panel in range(layer.n_panels):
        at = panel * PANEL
        for row in range(first_row, first_row + n_rows):
            raw = layer.states + row * layer.stride + at
            for j in range(PANEL):
                values[j] = (raw[j] - pooling.offset[at + j]) * pooling.gain[at + j]
            set_states(layer, row, panel, values)


cdef inline void pool_tile(
    const RBM* rbm, const Pooling* pooling, const Worker* worker, Tile* tile
) noexcept nogil:
    """Add the tile's hidden means to their pools, and empty it."""
    cdef float products[TILE_ROWS * PANEL]
    cdef float pooled[PANEL]
    cdef Factor windows = rows_of(&rbm.visible, worker.index * TILE_ROWS)
    cdef Py_ssize_t panel
    cdef const float* weights
    cdef double* totals
    cdef float* out
    cdef int run, start, j
    encode_windows(&rbm.visible, pooling, worker.index * TILE_ROWS, tile.n_windows)
    for panel in range(rbm.hidden.n_panels):
        weights = rbm.weights + tile_at(rbm, panel, 0)
        multiply(
            &windows, tile.n_windows, weights, units_in(&rbm.hidden, panel), products
        )
        totals = pooling.totals + (worker.index * rbm.hidden.n_panels + panel) * PANEL
        start = 0
        for run in range(tile.n_runs):
            pool_run(
                &rbm.hidden, panel, pooling, products + start * PANEL,
                tile.stops[run] - start, pooled,
            )
            start = tile.stops[run]
            add_run(tile.opens[run], pooling.takes_max, pooled, totals)
            if tile.outs[run]:
                out = tile.outs[run] + panel * PANEL
                for j in range(units_in(&rbm.hidden, panel)):
                    out[j] = <float>(totals[j] * tile.shares[run])
    tile.n_windows = tile.n_runs = 0


cdef inline void pool_run(
    const Layer* layer,
    Py_ssize_t panel,
    const Pooling* pooling,
    in_floats products,
    int n_rows,
    out_floats pooled,
) noexcept nogil:
    """The sum or the greatest of the means, over some rows of a panel."""
    cdef float inputs[PANEL]
    cdef float means[PANEL]
    cdef const float* bias = layer.bias + panel * PANEL
    cdef Stream unused = Stream(NULL, 0, panel)
    cdef int i, j
    if pooling.takes_max:  # An activation is monotonic, so one is enough.
        memcpy(inputs, products, sizeof(inputs))
        for i in range(1, n_rows):
            for j in range(PANEL):
                inputs[j] = at_least(products[i * PANEL + j], inputs[j])
        for j in range(PANEL):
            inputs[j] += bias[j]
        respond(layer, unused, inputs, pooled, NULL)
        return
    for j in range(PANEL):
        pooled[j] = ZERO
    if pooling.counts_active:
        for i in range(n_rows):
            for j in range(PANEL):
                pooled[j] += ONE if products[i * PANEL + j] > -bias[j] else ZERO
        return
    if layer.only_kind == RELU:  # the default, whose sums can then stay in registers
        for i in range(n_rows):
            for j in range(PANEL):
                pooled[j] += at_least(products[i * PANEL + j] + bias[j], ZERO)
        return
    for i in range(n_rows):
        for j in range(PANEL):
            inputs[j] = products[i * PANEL + j] + bias[j]
        respond(layer, unused, inputs, means, NULL)
        for j in range(PANEL):
            pooled[j] += means[j]


cdef inline void add_run(
    bint opens, bint takes_max, in_floats pooled, double* totals
) noexcept nogil:
    """A pool may have millions of windows, which is too many for a sum in float32."""
    cdef int j
    if opens:
        for j in range(PANEL):
            totals[j] = pooled[j]
    elif takes_max:
        for j in range(PANEL):
            totals[j] = at_least(pooled[j], <float>totals[j])
    else:
        for j in range(PANEL):
            totals[j] += pooled[j]
