// What the programs of the answer key share. Each program takes one argument:
//
//   slow    runs with the problem.
//   fixed   does the same work with the fix applied.
//   cached  runs the instructions of `slow` for as many steps, but without waiting for memory.
//
// Each prints one line: the seconds from the start of main() to the start of the measured part, the
// seconds to its end, and the CPU seconds that all threads spent in it.
#pragma once

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

// Marks a measured function. It is not inlined, so `slow` and `cached` run the same instructions.
#define KEY_MEASURED static __attribute__((noinline))

struct key {
    bool slow, fixed, cached;
    uint64_t seed;
    double origin, start, cpu_start;
};

static inline _Noreturn void key_fail(const char *reason)
{
    fprintf(stderr, "%s\n", reason);
    exit(1);
}

static inline double key_seconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

// Call this first in main().
static inline struct key key_parse(int argc, char **argv)
{
    const char *mode = argc == 2 ? argv[1] : "";
    const struct key key = {.slow = strcmp(mode, "slow") == 0,
                            .fixed = strcmp(mode, "fixed") == 0,
                            .cached = strcmp(mode, "cached") == 0,
                            .seed = 1,
                            .origin = key_seconds(CLOCK_MONOTONIC)};
    if (!key.slow && !key.fixed && !key.cached)
        key_fail("give one argument: slow, fixed or cached");
    return key;
}

// Each round takes about five cycles, so this also stands for a program's own arithmetic.
static inline uint64_t key_hash(uint64_t value, int rounds)
{
    for (int i = 0; i < rounds; i++) {
        value *= UINT64_C(0x9e3779b97f4a7c15);
        value ^= value >> 32;
    }
    return value;
}

// Returns a number below `limit`, which is at most 2^32. Every run gets the same sequence.
static inline uint32_t key_random(struct key *key, uint64_t limit)
{
    return (uint32_t)((key_hash(key->seed++, 3) >> 32) * limit >> 32);
}

static inline void *key_map(size_t size, int advice)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        key_fail("out of memory");
    madvise(memory, size, advice);
    return memory;
}

// Returns zeroed memory whose page faults have been taken. It is never freed.
static inline void *key_allocate_pages(size_t size, int advice)
{
    const size_t huge_page = 2 << 20;
    char *memory = key_map(size + 2 * huge_page, advice);
    return memset(memory + -(uintptr_t)memory % huge_page, 0, size);
}

// Asks for huge pages, so that TLB misses do not become a second cause of slowness.
static inline void *key_allocate(size_t size)
{
    return key_allocate_pages(size, MADV_HUGEPAGE);
}

// Starts a thread on a CPU of its own: the first that this process may use if `index` is 0, and so
// on. Threads that took turns on one CPU would not compete for cache lines.
static inline pthread_t key_spawn(int index, void *(*function)(void *), void *argument)
{
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus) != 0 || CPU_COUNT(&cpus) <= index)
        key_fail("this program needs a CPU for each thread");
    for (int cpu = 0, seen = 0; cpu < CPU_SETSIZE; cpu++) {
        if (CPU_ISSET(cpu, &cpus) && seen++ != index)
            CPU_CLR(cpu, &cpus);
    }
    pthread_t thread;
    if (pthread_create(&thread, NULL, function, argument) != 0 ||
        pthread_setaffinity_np(thread, sizeof cpus, &cpus) != 0)
        key_fail("cannot start a thread");
    return thread;
}

// Stops the compiler from dropping the work behind `result`, or merging it with the next pass.
static inline void key_keep(uint64_t result)
{
    __asm__ volatile("" : : "r"(result) : "memory");
}

static inline void key_start(struct key *key)
{
    key->start = key_seconds(CLOCK_MONOTONIC);
    key->cpu_start = key_seconds(CLOCK_PROCESS_CPUTIME_ID);
}

// Prints the times, and returns the exit status for main().
static inline int key_finish(const struct key *key)
{
    const double cpu_seconds = key_seconds(CLOCK_PROCESS_CPUTIME_ID) - key->cpu_start;
    const double end = key_seconds(CLOCK_MONOTONIC);
    printf("%.4f %.4f %.4f\n", key->start - key->origin, end - key->origin, cpu_seconds);
    return 0;
}
