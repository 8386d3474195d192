#include "record/unwind/deep_stacks.h"

#include "base/proc_files.h"

#define THREADS_MAX 8192
#define CHECKED_SIZE_MAX (1 << 20)

struct thread_chain {
    GArray *frames; // Of struct unwind_frame: its last complete chain.
    // In that round, the frames from that stack pointer outwards were found on the stack.
    uint64_t checked_round, checked_from;
};

struct deep_stacks {
    GHashTable *threads; // Of struct thread_chain, by tid.
    uint64_t round;
};

static void thread_chain_destroy(void *thread)
{
    g_array_unref(((struct thread_chain *)thread)->frames);
    g_free(thread);
}

struct deep_stacks *deep_stacks_create(void)
{
    struct deep_stacks *stacks = g_new(struct deep_stacks, 1);
    *stacks =
        (struct deep_stacks){g_hash_table_new_full(NULL, NULL, NULL, thread_chain_destroy), 1};
    return stacks;
}

void deep_stacks_destroy(struct deep_stacks *stacks)
{
    g_hash_table_unref(stacks->threads);
    g_free(stacks);
}

void deep_stacks_begin_round(struct deep_stacks *stacks)
{
    stacks->round++;
    // Most of so many have ended. The others are soon known again.
    if (g_hash_table_size(stacks->threads) > THREADS_MAX)
        g_hash_table_remove_all(stacks->threads);
}

// A frame's return address lies just below its stack pointer.
static bool are_on_stack(uint32_t tid, const struct unwind_frame *frames, unsigned count)
{
    const uint64_t first = frames[0].stack_pointer - sizeof(uint64_t);
    const uint64_t size = frames[count - 1].stack_pointer - first;
    if (size > CHECKED_SIZE_MAX)
        return false;
    g_autofree uint8_t *copy = g_malloc((size_t)size);
    if (!proc_read_memory(tid, first, copy, (size_t)size))
        return false;
    const struct unwind_state now = {.stack_address = first, .stack = {copy, (size_t)size}};
    for (unsigned i = 0; i < count; i++) {
        uint64_t address;
        if (!unwind_state_load(&now, frames[i].stack_pointer - sizeof address, &address) ||
            address != frames[i].address)
            return false;
    }
    return true;
}

static void extend(const struct deep_stacks *stacks, uint32_t tid, struct thread_chain *thread,
                   struct unwind_chain *chain)
{
    const struct unwind_frame *earlier = (const void *)thread->frames->data;
    const struct unwind_frame *last = &chain->frames[chain->count - 1];
    unsigned next = 2; // The first frame is no call, and so does not last.
    while (next < thread->frames->len && memcmp(&earlier[next - 1], last, sizeof *last) != 0)
        next++;
    if (next >= thread->frames->len)
        return;
    const unsigned missing = thread->frames->len - next;
    if (thread->checked_round != stacks->round ||
        thread->checked_from > earlier[next].stack_pointer) {
        // Once it has been wrong, a later match could be chance.
        if (!are_on_stack(tid, &earlier[next], missing)) {
            g_array_set_size(thread->frames, 0);
            return;
        }
        thread->checked_round = stacks->round;
        thread->checked_from = earlier[next].stack_pointer;
    }
    const unsigned added = MIN(missing, chain->room - chain->count);
    memcpy(&chain->frames[chain->count], &earlier[next], added * sizeof *earlier);
    chain->count += added;
    chain->end = added == missing ? UNWIND_COMPLETE : UNWIND_TOO_DEEP;
}

void deep_stacks_complete(struct deep_stacks *stacks, uint32_t tid, struct unwind_chain *chain)
{
    struct thread_chain *thread = g_hash_table_lookup(stacks->threads, GUINT_TO_POINTER(tid));
    if (!thread) {
        thread = g_new(struct thread_chain, 1);
        *thread = (struct thread_chain){g_array_new(false, false, sizeof(struct unwind_frame))};
        g_hash_table_insert(stacks->threads, GUINT_TO_POINTER(tid), thread);
    }
    if (chain->end == UNWIND_COMPLETE)
        thread->checked_round = 0;
    else if (unwind_lacks_stack(chain->end))
        extend(stacks, tid, thread, chain);
    if (chain->end == UNWIND_COMPLETE)
        g_array_append_vals(g_array_set_size(thread->frames, 0), chain->frames, chain->count);
}
