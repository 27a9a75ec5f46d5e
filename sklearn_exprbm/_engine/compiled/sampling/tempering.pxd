# Parallel tempering: rows of one chain, at different betas, offer to swap them.

from libc.math cimport exp
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from ..headers cimport barrier
from ..team cimport Worker, share_start, share_stop
from ..units.layers cimport Layer, index_row
from ..units.randomness cimport Stream, threefry, to_uniform
from .gibbs cimport find_inputs
from .replicas cimport Replicas, log_mass_change, move


cdef inline void temper(
    const Replicas* chains, Worker* worker, int n_chains, int n_steps
) noexcept nogil:
    cdef Py_ssize_t chain
    cdef int _step
    for _step in range(n_steps):
        find_inputs(&chains.rbm, worker, n_chains * chains.n_rungs)
        for chain in range(share_start(worker, n_chains), share_stop(worker, n_chains)):
            offer_swaps(chains, worker, chain)
        worker.draw += 1
        barrier()
        move(chains, worker, n_chains * chains.n_rungs)


cdef inline void offer_swaps(
    const Replicas* chains, const Worker* worker, Py_ssize_t chain
) noexcept nogil:
    """Go through one chain's pairs of neighbouring rungs, from the hottest."""
    cdef Stream stream = Stream(worker, chain, 0)
    cdef int32_t* holders = chains.holders + chain * chains.n_rungs
    cdef float* betas = chains.betas
    cdef int rung, hot, cold
    cdef double gain
    for rung in range(chains.n_rungs - 1, 0, -1):
        hot, cold = holders[rung], holders[rung - 1]
        gain = log_mass_change(chains, worker, hot, betas[hot], betas[cold])
        gain += log_mass_change(chains, worker, cold, betas[cold], betas[hot])
        if to_uniform(threefry(stream, rung, 0).a) < exp(gain):
            holders[rung], holders[rung - 1] = cold, hot
            betas[hot], betas[cold] = betas[cold], betas[hot]


cdef inline void take_coldest(
    const Replicas* chains, const Worker* worker, int n_chains, const Layer* layer,
    int first_row,
) noexcept nogil:
    """Copy each chain's row at beta = 1 into another visible layer."""
    cdef Py_ssize_t chain, coldest, stride = layer.stride
    for chain in range(share_start(worker, n_chains), share_stop(worker, n_chains)):
        coldest = chains.holders[chain * chains.n_rungs]
        memcpy(
            layer.states + (first_row + chain) * stride,
            chains.rbm.visible.states + coldest * stride,
            stride * sizeof(float),
        )
        index_row(layer, first_row + chain)
    barrier()
