/* What differs between compilers and processors: OpenMP, denormals, instruction sets. */
#ifndef EXPRBM_PLATFORM_H
#define EXPRBM_PLATFORM_H

#ifdef _OPENMP
#include <omp.h>
#define OPENMP_VERSION _OPENMP
static inline void barrier(void) {
#pragma omp barrier
}
#else
#define OPENMP_VERSION 0
#define omp_get_max_threads() 1
#define omp_get_num_threads() 1
#define omp_get_thread_num() 0
static inline void barrier(void) {}
#endif

/* Add one to a counter that threads share, and return what it was. */
#ifdef _MSC_VER
#include <intrin.h>
#define fetch_and_increment(counter) (_InterlockedIncrement((long *)(counter)) - 1)
#else
#define fetch_and_increment(counter) __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED)
#endif

#ifdef __GNUC__
static inline void prefetch(const void *address) {
    __builtin_prefetch(address);
    __asm__ volatile(""); /* or GCC drops a function that does nothing else */
}
#else
#define prefetch(address) ((void)(address))
#endif

/* Momentum decays into denormals, which x86 handles many times slower. The mode
   belongs to the thread, so each one sets it on entry and puts it back on leaving. */
#if defined(__x86_64__) || defined(_M_X64)
#include <xmmintrin.h>
static inline unsigned flush_denormals(void) {
    unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | 0x8040);
    return mode;
}
static inline void restore_denormals(unsigned mode) { _mm_setcsr(mode); }
#else
static inline unsigned flush_denormals(void) { return 0; }
static inline void restore_denormals(unsigned mode) { (void)mode; }
#endif

/* These cover the flags in setup.py, and the operating system's support too. */
#if defined(__x86_64__) && defined(__GNUC__)
#define HAS(feature) __builtin_cpu_supports(feature)
#else
#define HAS(feature) 0
#endif
static inline int runs_avx2(void) {
    return HAS("avx2") && HAS("fma") && HAS("bmi") && HAS("bmi2") && HAS("popcnt");
}
static inline int runs_avx512(void) {
    return runs_avx2() && HAS("avx512f") && HAS("avx512vl") && HAS("avx512dq") && HAS("avx512bw");
}
static inline int runs_vnni(void) { return runs_avx512() && HAS("avx512vnni"); }

#if defined(__x86_64__) && defined(__linux__) && (__GNUC__ >= 11 || __clang_major__ >= 19)
#include <sys/syscall.h>
#include <unistd.h>
#define ASSEMBLES_AMX 1
static inline int runs_amx(void) { return runs_vnni() && HAS("avx512bf16") && HAS("amx-bf16"); }
/* Linux lends AMX's large registers to a process that asks: ARCH_REQ_XCOMP_PERM for
   XFEATURE_XTILEDATA. That enlarges every signal frame, so ask only before using them. */
static inline int is_granted_amx(void) { return syscall(SYS_arch_prctl, 0x1023, 18) == 0; }
#else
#define ASSEMBLES_AMX 0
static inline int runs_amx(void) { return 0; }
static inline int is_granted_amx(void) { return 0; }
#endif

#endif
