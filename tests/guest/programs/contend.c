// Two threads, on CPUs 0 and 1, count in different words of the same cache lines: false sharing.
// Each also counts in lines of its own.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdlib.h>

#define FUNCTION __attribute__((noinline, noipa))

enum {
    // The emulated CPUs take turns, and a line can change hands only once in a turn. With this many
    // lines, most loads find that the other CPU has written theirs.
    LINES = 16,
    ROUNDS = 250000,
};

struct line {
    _Alignas(64) volatile long counts[2];
};

struct line shared_lines[LINES], private_lines[2][LINES];

FUNCTION void count_shared(size_t cpu)
{
    for (size_t i = 0; i < LINES; i++)
        shared_lines[i].counts[cpu]++;
}

FUNCTION void count_private(size_t cpu)
{
    for (size_t i = 0; i < LINES; i++)
        private_lines[cpu][i].counts[cpu]++;
}

static void *count(void *argument)
{
    const size_t cpu = (uintptr_t)argument;
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    if (sched_setaffinity(0, sizeof set, &set) != 0)
        abort();
    for (size_t round = 0; round < ROUNDS; round++) {
        count_shared(cpu);
        count_private(cpu);
    }
    return NULL;
}

int main(void)
{
    pthread_t other;
    if (pthread_create(&other, NULL, count, (void *)1) != 0)
        return 1;
    count((void *)0);
    return pthread_join(other, NULL) != 0;
}
