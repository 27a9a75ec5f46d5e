# How threads share work. Every thread runs the same code on its own run of tiles, and
# waits at a barrier. No tile depends on the number of threads, so no result does.

from libc.stdint cimport uint64_t


cdef struct Worker:
    int index, count
    float* scratch  # this thread's room for a panel of weights and two rows
    uint64_t seed, draw  # each thread counts the draws for itself, in step


cdef inline Py_ssize_t share_start(const Worker* worker, Py_ssize_t n) noexcept nogil:
    return n * worker.index // worker.count


cdef inline Py_ssize_t share_stop(const Worker* worker, Py_ssize_t n) noexcept nogil:
    return n * (worker.index + 1) // worker.count
