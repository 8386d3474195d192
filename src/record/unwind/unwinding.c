#include "record/unwind/unwinding.h"

#include "aggregate/callchain.h"
#include "base/proc_files.h"
#include "base/text.h"
#include "memlens/plan.h"

#define WORD sizeof(uint64_t)
#define NOTABLE_SHARE 0.05
#define THREADS_MAX 8192
#define CHECKED_SIZE_MAX (1 << 20)

struct thread_chain {
    GArray *frames; // Of struct unwind_frame: its last complete chain.
    // In that round, the frames from that stack pointer outwards were found on the stack.
    uint64_t checked_round, checked_from;
};

struct unwinding {
    uint32_t stack_size;
    const struct recording *as_opened;
    struct code_map *code_map;
    struct unwinder *unwinder;
    GHashTable *threads;                 // Of struct thread_chain, by tid.
    uint64_t round;                      // Its samples were taken after any stack was last read.
    uint64_t words[2 * CHAIN_DEPTH_MAX]; // Of the last chain: the kernel's, and then `frames`.
    uint64_t chains, ends[UNWIND_END_COUNT];
    struct unwind_frame frames[CHAIN_DEPTH_MAX];
};

static void thread_chain_destroy(void *thread)
{
    g_array_unref(((struct thread_chain *)thread)->frames);
    g_free(thread);
}

struct unwinding *unwinding_create(uint32_t stack_size, const struct recording *as_opened,
                                   struct code_map *code_map)
{
    if (!stack_size)
        return NULL;
    struct unwinding *unwinding = g_new(struct unwinding, 1);
    *unwinding = (struct unwinding){stack_size,
                                    as_opened,
                                    code_map,
                                    unwinder_create(),
                                    g_hash_table_new_full(NULL, NULL, NULL, thread_chain_destroy),
                                    .round = 1};
    return unwinding;
}

void unwinding_destroy(struct unwinding *unwinding)
{
    unwinder_destroy(unwinding->unwinder);
    g_hash_table_unref(unwinding->threads);
    g_free(unwinding);
}

void unwinding_begin_round(struct unwinding *unwinding)
{
    unwinding->round++;
    // Most of so many have ended. The others are soon known again.
    if (g_hash_table_size(unwinding->threads) > THREADS_MAX)
        g_hash_table_remove_all(unwinding->threads);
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

static void extend(const struct unwinding *unwinding, uint32_t tid, struct thread_chain *thread,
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
    if (thread->checked_round != unwinding->round ||
        thread->checked_from > earlier[next].stack_pointer) {
        // Once it has been wrong, a later match could be chance.
        if (!are_on_stack(tid, &earlier[next], missing)) {
            g_array_set_size(thread->frames, 0);
            return;
        }
        thread->checked_round = unwinding->round;
        thread->checked_from = earlier[next].stack_pointer;
    }
    const unsigned added = MIN(missing, chain->room - chain->count);
    memcpy(&chain->frames[chain->count], &earlier[next], added * sizeof *earlier);
    chain->count += added;
    chain->end = added == missing ? UNWIND_COMPLETE : UNWIND_TOO_DEEP;
}

// Remembers a complete chain. That of a stack which is deeper than a sample's copy is completed
// from the last complete chain of the same thread.
//
// The outer calls may have changed unseen between two samples, so two things must agree. The cut
// chain's last frame must be in the earlier chain, with the same stack pointer and saved registers.
// And the thread's stack, read just after the sample, must still hold each return address that is
// to be added.
static void complete_deep_chain(struct unwinding *unwinding, uint32_t tid,
                                struct unwind_chain *chain)
{
    struct thread_chain *thread = g_hash_table_lookup(unwinding->threads, GUINT_TO_POINTER(tid));
    if (!thread) {
        thread = g_new(struct thread_chain, 1);
        *thread = (struct thread_chain){g_array_new(false, false, sizeof(struct unwind_frame))};
        g_hash_table_insert(unwinding->threads, GUINT_TO_POINTER(tid), thread);
    }
    if (chain->end == UNWIND_COMPLETE)
        thread->checked_round = 0;
    else if (unwind_lacks_stack(chain->end))
        extend(unwinding, tid, thread, chain);
    if (chain->end == UNWIND_COMPLETE)
        g_array_append_vals(g_array_set_size(thread->frames, 0), chain->frames, chain->count);
}

// The chain that the kernel took: its own frames, and then the user's by frame pointer.
struct kernel_chain {
    const uint8_t *words;
    uint64_t size;
    uint64_t user; // The index of the first user address, after its marker, or `size`.
};

static uint64_t word_at(const struct kernel_chain *chain, uint64_t index)
{
    uint64_t word;
    memcpy(&word, chain->words + index * WORD, WORD);
    return word;
}

static struct kernel_chain kernel_chain_of(const struct raw_sample *sample)
{
    struct kernel_chain chain = {sample->chain, MIN(sample->chain_size, CHAIN_DEPTH_MAX)};
    while (chain.user < chain.size && word_at(&chain, chain.user++) != (uint64_t)PERF_CONTEXT_USER)
        continue;
    return chain;
}

// The kernel follows frame pointers through the whole stack, and skips the callers of functions
// that have none. Where the copy ends at a frame that has one, the rest of its chain carries on.
static void continue_by_frame_pointers(const struct kernel_chain *kernel, struct code_view *view,
                                       struct unwind_chain *chain)
{
    uint64_t next = kernel->user + 1;
    for (unsigned i = 1; i < chain->count && next < kernel->size; i++)
        next += chain->frames[i].address == word_at(kernel, next);
    struct unwind_place place;
    for (; next < kernel->size && chain->count < chain->room &&
           code_map_locate(view, word_at(kernel, next) - 1, &place);
         next++)
        chain->frames[chain->count++] = (struct unwind_frame){word_at(kernel, next)};
}

// False if the kernel's chain is all there is: for a 32-bit process, or a stack it could not copy.
static bool unwind_sample(struct unwinding *unwinding, const struct raw_sample *sample,
                          const struct kernel_chain *kernel, struct unwind_chain *chain)
{
    const struct event *event = unwinding->as_opened->events->pdata[sample->event];
    struct unwind_state state;
    if (kernel->user == kernel->size || !sample->stack_size ||
        !unwind_state_of_sample(sample, event->attr.sample_regs_user, &state))
        return false;
    struct code_view view = {unwinding->code_map, sample->pid, sample->time};
    unwinder_run_skidded(unwinding->unwinder, &state, word_at(kernel, kernel->user),
                         code_map_locate, &view, chain);
    complete_deep_chain(unwinding, sample->tid, chain);
    const unsigned count = chain->count;
    if (unwind_lacks_stack(chain->end) && chain->has_frame_pointer)
        continue_by_frame_pointers(kernel, &view, chain);
    unwinding->chains++;
    if (chain->count == chain->room && chain->end != UNWIND_COMPLETE)
        unwinding->ends[UNWIND_TOO_DEEP]++;
    else if (chain->count == count)
        unwinding->ends[chain->end]++;
    return true;
}

void unwinding_replace_chain(struct unwinding *unwinding, struct raw_sample *sample)
{
    const struct kernel_chain kernel = kernel_chain_of(sample);
    struct unwind_chain chain = {unwinding->frames, G_N_ELEMENTS(unwinding->frames)};
    const uint64_t kept =
        unwind_sample(unwinding, sample, &kernel, &chain) ? kernel.user : kernel.size;
    memcpy(unwinding->words, kernel.words, (size_t)kept * WORD);
    for (unsigned i = 0; i < chain.count; i++)
        unwinding->words[kept + i] = chain.frames[i].address;
    sample->chain = (const uint8_t *)unwinding->words;
    sample->chain_size = kept + chain.count;
}

void unwinding_add_note(const struct unwinding *unwinding, GPtrArray *notes)
{
    g_autofree char *small_copy =
        g_strdup_printf("a sample copies only %u KB of the stack. --stack-size copies up to %d KB",
                        unwinding->stack_size >> 10, STACK_SIZE_MAX >> 10);
    const char *const reasons[UNWIND_END_COUNT] = {
        [UNWIND_CUT] = small_copy,
        [UNWIND_OTHER_STACK] = CHAIN_ON_OTHER_STACK,
        [UNWIND_TOO_DEEP] = CHAIN_TOO_DEEP,
    };
    for (enum unwind_end end = 0; end < UNWIND_END_COUNT; end++) {
        const double count = (double)unwinding->ends[end];
        if (reasons[end] && count > NOTABLE_SHARE * (double)unwinding->chains)
            sentences_add(notes, "%.0f%% of the call chains lack their outer calls, since %s.",
                          100 * count / (double)unwinding->chains, reasons[end]);
    }
}
