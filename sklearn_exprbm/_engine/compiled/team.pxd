# How threads share work. Every thread runs the same code on its own run of tiles, and
# waits at a barrier. No tile depends on the number of threads, or on the thread that
# takes it, so no result does.

from libc.stdint cimport uint32_t, uint64_t

from .headers cimport fetch_and_increment


cdef struct Claims:
    # How many tiles of one thread's share have been taken. Loops use the two counters
    # in turn, so that one can be cleared while the other is in use.
    uint32_t counters[2]
    uint32_t rest_of_cache_line[14]


cdef struct Worker:
    int index, count
    float* scratch  # this thread's room for a panel of weights and two rows
    uint64_t seed, draw  # each thread counts the draws for itself, in step
    Claims* claims  # There is one for each thread.
    int counter  # This says which of the two counters the current loop uses.
    int n_finished  # This counts the shares that the current loop has used up.
    unsigned float_mode  # The thread's treatment of denormals goes back to this.


cdef inline Py_ssize_t claim_tile(Worker* worker, Py_ssize_t n) noexcept nogil:
    """Return another of `n` tiles, or -1 if none is left. A barrier must follow.

    A thread starts with its own share, which its cache is likely to hold. Then it helps
    the others, because a core that is shared or of a weaker kind falls behind.
    """
    cdef Py_ssize_t owner, tile
    while worker.n_finished < worker.count:
        owner = (worker.index + worker.n_finished) % worker.count
        tile = n * owner // worker.count
        tile += fetch_and_increment(&worker.claims[owner].counters[worker.counter])
        if tile < n * (owner + 1) // worker.count:
            return tile
        worker.n_finished += 1
    worker.n_finished = 0
    worker.counter = 1 - worker.counter
    # The loop before this one used that counter, and has ended in every thread. The
    # next loop needs it only after the barrier.
    worker.claims[worker.index].counters[worker.counter] = 0
    return -1


cdef inline Py_ssize_t share_start(const Worker* worker, Py_ssize_t n) noexcept nogil:
    return n * worker.index // worker.count


cdef inline Py_ssize_t share_stop(const Worker* worker, Py_ssize_t n) noexcept nogil:
    return n * (worker.index + 1) // worker.count


cdef struct Run:
    # A loop takes rows in short runs, so that what it keeps of them has a fixed size.
    Py_ssize_t first, size
    Py_ssize_t end  # The last run ends before this row.


cdef inline Run own_rows(const Worker* worker, Py_ssize_t n_rows) noexcept nogil:
    """Return an empty run at the start of this thread's share of the rows."""
    return Run(share_start(worker, n_rows), 0, share_stop(worker, n_rows))


cdef inline bint next_run(Run* run, Py_ssize_t most) noexcept nogil:
    """Move on to up to `most` further rows, and tell whether there are any."""
    run.first += run.size
    run.size = min(most, run.end - run.first)
    return run.size > 0
