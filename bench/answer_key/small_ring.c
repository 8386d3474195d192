// A control: follows pointers around a ring that fits in L1. Each load needs the one before, but
// all of them hit, so there is no memory problem to fix.
// Cause: none
#include "key.h"

enum {
    TASKS = 512
};

struct task {
    struct task *next;
    uint64_t cost;
};

KEY_MEASURED uint64_t total_cost(const struct task *task, size_t turns)
{
    uint64_t total = 0;
    for (size_t i = 0; i < turns; i++, task = task->next)
        total += task->cost;
    return total;
}

int main(int argc, char **argv)
{
    struct key key = key_parse(argc, argv);
    struct task *tasks = key_allocate(TASKS * sizeof *tasks);
    tasks[0].next = &tasks[0];
    for (size_t i = 1; i < TASKS; i++) {
        struct task *before = &tasks[key_random(&key, i)];
        tasks[i] = (struct task){.next = before->next, .cost = i};
        before->next = &tasks[i];
    }
    key_start(&key);
    key_keep(total_cost(tasks, 700000000));
    return key_finish(&key);
}
