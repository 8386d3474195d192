// Lets the recorder keep up with a program that has far more threads than there are CPUs. Each
// function acts on the calling thread, and does as much as that may. Threads and processes that it
// starts inherit nothing.
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <time.h>

// What priority_restore() needs.
struct priority {
    int nice, policy;
    bool resets_on_fork;
    bool has_timer;
    timer_t timer;
    struct sigaction old_action;
};

// Lowers the nice value. Against 1,000 runnable threads, even -20 gets only 8% of a CPU.
void priority_lower_nice(void);

// Also takes the lowest real-time priority, but only while the thread uses under half of a CPU. So
// it cannot starve the machine, even in an endless loop. For one thread at a time.
void priority_raise(struct priority *old);
void priority_restore(const struct priority *old);
bool priority_is_real_time(void);

// For a thread that does nothing but sleep, and must wake at once even while the recorder works.
void priority_raise_above_recorder(void);
