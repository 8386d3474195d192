#include "record/unwind/unwinding.h"

#include "aggregate/callchain.h"
#include "base/text.h"
#include "memlens/plan.h"
#include "record/unwind/deep_stacks.h"

#define WORD sizeof(uint64_t)
#define NOTABLE_SHARE 0.05

struct unwinding {
    uint32_t stack_size;
    const struct recording *as_opened;
    struct code_map *code_map;
    struct unwinder *unwinder;
    struct deep_stacks *deep_stacks;
    uint64_t words[2 * CHAIN_DEPTH_MAX]; // Of the last chain: the kernel's, and then `frames`.
    uint64_t chains, ends[UNWIND_END_COUNT];
    struct unwind_frame frames[CHAIN_DEPTH_MAX];
};

struct unwinding *unwinding_create(uint32_t stack_size, const struct recording *as_opened,
                                   struct code_map *code_map)
{
    if (!stack_size)
        return NULL;
    struct unwinding *unwinding = g_new(struct unwinding, 1);
    *unwinding = (struct unwinding){stack_size, as_opened, code_map, unwinder_create(),
                                    deep_stacks_create()};
    return unwinding;
}

void unwinding_destroy(struct unwinding *unwinding)
{
    unwinder_destroy(unwinding->unwinder);
    deep_stacks_destroy(unwinding->deep_stacks);
    g_free(unwinding);
}

void unwinding_begin_round(struct unwinding *unwinding)
{
    deep_stacks_begin_round(unwinding->deep_stacks);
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
    deep_stacks_complete(unwinding->deep_stacks, sample->tid, chain);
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
