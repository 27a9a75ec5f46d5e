# Annealed importance sampling (Neal 2001), in either direction.

from ..team cimport Worker, share_start, share_stop
from .gibbs cimport find_inputs
from .replicas cimport Replicas, log_mass_change, move


cdef inline void anneal(
    const Replicas* chains, Worker* worker, int n_rows, const float* betas, int n_steps
) noexcept nogil:
    """At each beta in turn, weigh the chains and then move them."""
    cdef Py_ssize_t row
    cdef int step
    for step in range(n_steps):
        find_inputs(&chains.rbm, worker, n_rows)
        for row in range(share_start(worker, n_rows), share_stop(worker, n_rows)):
            chains.log_weights[row] += log_mass_change(
                chains, worker, row, chains.betas[row], betas[step]
            )
            chains.betas[row] = betas[step]
        move(chains, worker, n_rows)
