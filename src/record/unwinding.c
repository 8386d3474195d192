#include "record/unwinding.h"

#include "aggregate/callchain.h"
#include "base/order.h"
#include "base/quantity.h"
#include "base/text.h"
#include "perfdata/bytes.h"
#include "perfdata/sample_parser.h"
#include "record/moved_text.h"
#include "record/ring.h"
#include "record/task_filter.h"
#include "record/unwind/code_map.h"
#include "record/unwind/deep_stacks.h"

#define WORD sizeof(uint64_t)
#define USER_STATE (PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER)
#define FIRST_SIZE_GUESS 512
#define SIZE_WEIGHT (1.0 / 256) // Of one sample in the running mean.
#define NOTABLE_SHARE 0.05

struct unwinding {
    const struct setup *setup;
    struct recording *as_opened; // The events, as the kernel samples them.
    struct sample_parser *parser;
    struct code_map *code_map;
    struct unwinder *unwinder;
    struct deep_stacks *deep_stacks;
    GArray *scanned;  // Of uint64_t: for each ring, how far its side-band records are known.
    uint64_t applied; // The time of the latest of them.
    GByteArray *record;
    double mean_size;
    uint64_t chains, cut;
    struct unwind_frame frames[CHAIN_DEPTH_MAX];
};

struct unwinding *unwinding_create(const struct setup *setup, struct recording *recording)
{
    if (!setup->request.stack_size)
        return NULL;
    struct unwinding *unwinding = g_new(struct unwinding, 1);
    *unwinding = (struct unwinding){.setup = setup,
                                    .as_opened = recording_create(),
                                    .code_map = code_map_create(recording),
                                    .unwinder = unwinder_create(),
                                    .deep_stacks = deep_stacks_create(),
                                    .scanned = g_array_new(false, true, sizeof(uint64_t)),
                                    .record = g_byte_array_new(),
                                    .mean_size = FIRST_SIZE_GUESS};
    unwinding->parser = sample_parser_create(unwinding->as_opened);
    for (guint i = 0; i < recording->events->len; i++) {
        struct event *event = recording->events->pdata[i];
        struct perf_event_attr *attr = &event->attr;
        sample_parser_add_event(unwinding->parser, cursor_over(attr, sizeof *attr),
                                cursor_over(event->ids->data, event->ids->len * WORD), NULL);
        if (!(attr->sample_type & PERF_SAMPLE_CALLCHAIN))
            continue;
        attr->sample_stack_user = setup->decoded_stack_size;
        if (!setup->decoded_stack_size) {
            attr->sample_type &= ~(uint64_t)USER_STATE;
            attr->sample_regs_user = 0;
        }
    }
    return unwinding;
}

void unwinding_destroy(struct unwinding *unwinding)
{
    sample_parser_destroy(unwinding->parser);
    recording_destroy(unwinding->as_opened);
    unwinder_destroy(unwinding->unwinder);
    code_map_destroy(unwinding->code_map);
    deep_stacks_destroy(unwinding->deep_stacks);
    g_array_unref(unwinding->scanned);
    g_byte_array_unref(unwinding->record);
    g_free(unwinding);
}

void unwinding_add_sideband(struct unwinding *unwinding, const struct sideband *record)
{
    code_map_apply(unwinding->code_map, record);
}

static uint64_t time_of(const struct unwinding *unwinding, const uint8_t *record)
{
    if (record_header(record).type != PERF_RECORD_SAMPLE)
        return sample_parser_trailer_time(unwinding->parser, record);
    struct sample_start start;
    memcpy(&start, record, sizeof start);
    return start.time;
}

static void clear_sideband(void *record)
{
    g_free(UNCONST(((struct sideband *)record)->name));
}

static int earliest_first(const void *left, const void *right)
{
    return ORDER(((const struct sideband *)left)->timestamp,
                 ((const struct sideband *)right)->timestamp);
}

// Appends a ring's new side-band records, up to the first that is later than `horizon`.
static void scan_ring(const struct unwinding *unwinding, const struct ring *ring, uint64_t *scanned,
                      uint64_t horizon, GArray *records, uint8_t *scratch)
{
    const uint64_t head = ring_head(ring);
    const uint8_t *record;
    for (uint64_t at = *scanned; (record = ring_next(ring, &at, head, scratch)); *scanned = at) {
        struct sideband parsed;
        if (!sideband_is_record_type(record_header(record).type) ||
            !sideband_parse(record, &parsed) || parsed.kernel ||
            (parsed.kind == SIDEBAND_MAP && !parsed.executable))
            continue;
        parsed.timestamp = time_of(unwinding, record);
        if (parsed.timestamp > horizon)
            return;
        moved_text_restore(&parsed);
        parsed.name = g_strdup(parsed.name);
        g_array_append_val(records, parsed);
    }
}

// A mapping is written before any sample in it, but maybe to another ring, whose head was noted
// earlier. So the rings are scanned beyond `heads`. Records that are later than all before `heads`
// wait for the next round, since what led to them, such as a fork, may not have been seen yet.
void unwinding_begin_round(struct unwinding *unwinding, const GArray *rings, const uint64_t *heads,
                           uint8_t *scratch)
{
    const struct ring *list = (const void *)rings->data;
    uint64_t horizon = 0;
    const uint8_t *record;
    for (guint i = 0; i < rings->len; i++) {
        for (uint64_t at = ring_tail(&list[i]);
             (record = ring_next(&list[i], &at, heads[i], scratch));)
            horizon = MAX(horizon, time_of(unwinding, record));
    }
    g_autoptr(GArray) records = g_array_new(false, false, sizeof(struct sideband));
    g_array_set_clear_func(records, clear_sideband);
    g_array_set_size(unwinding->scanned, rings->len);
    for (guint i = 0; i < rings->len; i++)
        scan_ring(unwinding, &list[i], &g_array_index(unwinding->scanned, uint64_t, i), horizon,
                  records, scratch);
    // No sample of this round is much older than the records of the last.
    code_map_forget_before(unwinding->code_map,
                           unwinding->applied - MIN(unwinding->applied, NS_PER_SECOND));
    g_array_sort(records, earliest_first);
    for (guint i = 0; i < records->len; i++) {
        struct sideband *each = &g_array_index(records, struct sideband, i);
        unwinding->applied = each->timestamp = MAX(unwinding->applied, each->timestamp);
        code_map_apply(unwinding->code_map, each);
    }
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
    if (chain->end == UNWIND_CUT && chain->has_frame_pointer)
        continue_by_frame_pointers(kernel, &view, chain);
    unwinding->chains++;
    unwinding->cut += chain->end == UNWIND_CUT && chain->count == count && count < chain->room;
    return true;
}

static void add_chain(struct unwinding *unwinding, const struct raw_sample *sample)
{
    const struct kernel_chain kernel = kernel_chain_of(sample);
    struct unwind_chain chain = {unwinding->frames, G_N_ELEMENTS(unwinding->frames)};
    const uint64_t kept =
        unwind_sample(unwinding, sample, &kernel, &chain) ? kernel.user : kernel.size;
    uint64_t addresses[G_N_ELEMENTS(unwinding->frames)];
    for (unsigned i = 0; i < chain.count; i++)
        addresses[i] = chain.frames[i].address;
    bytes_add_u64(unwinding->record, kept + chain.count);
    bytes_add(unwinding->record, kernel.words, (size_t)kept * WORD);
    bytes_add(unwinding->record, addresses, chain.count * WORD);
}

// `cursor` is at the registers, and moves past the stack.
static void add_user_state(struct unwinding *unwinding, const struct raw_sample *sample,
                           struct cursor *cursor)
{
    const struct event *event = unwinding->as_opened->events->pdata[sample->event];
    const uint8_t *registers = cursor->next;
    if (cursor_u64(cursor) != PERF_SAMPLE_REGS_ABI_NONE)
        cursor_take_array(cursor, (uint64_t)__builtin_popcountll(event->attr.sample_regs_user),
                          WORD);
    const size_t registers_size = (size_t)(cursor->next - registers);
    const uint64_t room = cursor_u64(cursor);
    cursor_take(cursor, room ? room + WORD : 0);
    if (!unwinding->setup->decoded_stack_size)
        return;
    const uint64_t kept =
        MIN(sample->stack_size, unwinding->setup->decoded_stack_size) / WORD * WORD;
    bytes_add(unwinding->record, registers, registers_size);
    bytes_add_u64(unwinding->record, kept);
    if (kept) {
        bytes_add(unwinding->record, sample->stack, (size_t)kept);
        bytes_add_u64(unwinding->record, kept);
    }
}

const uint8_t *unwinding_take(struct unwinding *unwinding, const uint8_t *record)
{
    const size_t size = record_header(record).size;
    struct sample_walk walk = sample_walk_over(unwinding->parser, &(struct run){record, size});
    struct raw_sample sample;
    if (!sample_walk_parse(&walk, &sample, 1))
        return NULL;
    const uint8_t *after_chain = sample.chain + sample.chain_size * WORD;
    const uint8_t *user_state = sample.raw + sample.raw_size;
    struct cursor rest = cursor_over(user_state, (size_t)(record + size - user_state));
    GByteArray *out = g_byte_array_set_size(unwinding->record, 0);
    bytes_add(out, record, (size_t)(sample.chain - WORD - record));
    add_chain(unwinding, &sample);
    bytes_add(out, after_chain, (size_t)(user_state - after_chain));
    add_user_state(unwinding, &sample, &rest);
    bytes_add(out, rest.next, cursor_left(&rest));
    bytes_end_record(out, 0);
    unwinding->mean_size += (out->len - unwinding->mean_size) * SIZE_WEIGHT;
    return out->data;
}

size_t unwinding_sample_size(const struct unwinding *unwinding)
{
    return (size_t)unwinding->mean_size;
}

void unwinding_add_note(const struct unwinding *unwinding, GPtrArray *notes)
{
    if ((double)unwinding->cut > NOTABLE_SHARE * (double)unwinding->chains)
        sentences_add(notes,
                      "%.0f%% of the call chains lack their outer calls, since a sample copies "
                      "only %u KB of the stack. --stack-size copies up to %d KB.",
                      100 * (double)unwinding->cut / (double)unwinding->chains,
                      unwinding->setup->request.stack_size >> 10, STACK_SIZE_MAX >> 10);
}
