#include "record/latency/burst_loads.h"

#include "base/intern_table.h"

// The CPU of the estimate. It begins four instructions a cycle at 3 GHz, and at most this many
// beyond a miss that has not finished.
#define PS_PER_INSTRUCTION 83
#define INSTRUCTIONS_AHEAD 256

#define CHAIN_LINKS_MAX 16 // How often a loop may have been unrolled.
#define SKIPPED_FRAMES_MAX 3

// When a miss would be in flight, in ps.
struct miss {
    uint32_t entry;
    uint64_t start, end;
};

static bool follows_own_miss(const struct burst *burst, const struct trace_entry *load)
{
    const struct trace_entry *each = load;
    for (unsigned i = 0; i < CHAIN_LINKS_MAX && each->awaits && each->awaits <= burst->count; i++) {
        each = &burst->trace[each->awaits - 1];
        if (each->ip == load->ip)
            return true;
    }
    return false;
}

// Lays the misses out in time, as an out-of-order CPU would start them. Returns how many there are.
static unsigned schedule_misses(const struct burst *burst, uint32_t threshold, struct miss *misses)
{
    uint64_t ends[TRACE_MAX + 1] = {0}; // By `awaits`.
    uint64_t delay = 0; // By how much misses have held up the start of instructions.
    unsigned count = 0, retired = 0;
    for (uint32_t i = 0; i < burst->count; i++) {
        const struct trace_entry *load = &burst->trace[i];
        if (load->kind != TRACE_LOAD || load->ns <= threshold)
            continue;
        for (; retired < count; retired++) {
            const uint64_t held = burst->trace[misses[retired].entry].position + INSTRUCTIONS_AHEAD;
            if (held > load->position)
                break;
            delay = MAX(delay + held * PS_PER_INSTRUCTION, misses[retired].end) -
                    held * PS_PER_INSTRUCTION;
        }
        const uint64_t start = MAX(delay + (uint64_t)load->position * PS_PER_INSTRUCTION,
                                   ends[MIN(load->awaits, TRACE_MAX)]);
        ends[i + 1] = start + load->ns * UINT64_C(1000);
        misses[count++] = (struct miss){i, start, ends[i + 1]};
    }
    return count;
}

// For each miss, counts those that are in flight halfway through it.
static void count_open_requests(const struct burst *burst, uint32_t threshold,
                                struct timed_load_detail *details)
{
    struct miss misses[TRACE_MAX];
    const unsigned count = schedule_misses(burst, threshold, misses);
    for (unsigned i = 0; i < count; i++) {
        const uint64_t middle = (misses[i].start + misses[i].end) / 2;
        unsigned open = 0;
        for (unsigned k = 0; k < count; k++)
            open += middle - misses[k].start < misses[k].end - misses[k].start;
        details[misses[i].entry].open_requests = (uint16_t)open;
    }
}

void burst_describe_loads(const struct burst *burst, uint32_t miss_threshold,
                          struct timed_load_detail *details)
{
    g_autoptr(intern_table_t) last_addresses = intern_table_create_with_values(1, sizeof(uint64_t));
    for (uint32_t i = 0; i < burst->count; i++) {
        const struct trace_entry *load = &burst->trace[i];
        if (load->kind != TRACE_LOAD)
            continue;
        uint64_t *last = intern_table_at(last_addresses, &load->ip);
        const int64_t step = *last ? (int64_t)(load->address - *last) : 0;
        details[i] = (struct timed_load_detail){
            .step = (int32_t)CLAMP(step, -INT32_MAX, INT32_MAX),
            .size = load->size,
            .flags = (*last ? TIMED_HAS_STEP : 0) | (load->is_timed ? 0 : TIMED_LINE_WAS_READ) |
                     (follows_own_miss(burst, load) ? TIMED_FOLLOWS_POINTER : 0)};
        *last = load->address;
    }
    count_open_requests(burst, miss_threshold, details);
}

struct burst_stack burst_stack_create(void)
{
    return (struct burst_stack){g_array_new(false, false, sizeof(uint64_t)),
                                g_array_new(false, false, sizeof(uint64_t))};
}

void burst_stack_clear(struct burst_stack *stack)
{
    g_array_unref(stack->words);
    g_array_unref(stack->slots);
}

void burst_stack_begin(struct burst_stack *stack, const struct raw_sample *tick)
{
    g_array_set_size(stack->words, 0);
    g_array_set_size(stack->slots, 0);
    stack->has_returned = false;
    // A chain begins with the marker of its mode, and the interrupted address.
    for (uint64_t i = tick->chain_size; i-- > 2;)
        g_array_append_vals(stack->words, tick->chain + i * sizeof(uint64_t), 1);
}

static uint64_t word_from_top(const GArray *words, guint depth)
{
    return g_array_index(words, uint64_t, words->len - 1 - depth);
}

static void pop_words(GArray *words, guint count)
{
    g_array_set_size(words, words->len - count);
}

// Returns are matched by their place on the stack, since the kernel's thunks against speculation
// make calls that never return, and returns that go elsewhere.
void burst_stack_follow(struct burst_stack *stack, const struct trace_entry *entry)
{
    if (entry->kind == TRACE_CALL) {
        g_array_append_vals(stack->words, &entry->ip, 1);
        g_array_append_vals(stack->slots, &entry->address, 1);
        return;
    }
    bool is_matched = false;
    while (stack->slots->len && word_from_top(stack->slots, 0) <= entry->address) {
        is_matched = word_from_top(stack->slots, 0) == entry->address;
        pop_words(stack->slots, 1);
        pop_words(stack->words, 1);
    }
    if (is_matched || stack->slots->len)
        return;
    stack->has_returned = true;
    // A chain by frame pointers lacks the caller of a function that has no frame.
    for (guint depth = 0; depth < MIN(stack->words->len, SKIPPED_FRAMES_MAX); depth++) {
        if (word_from_top(stack->words, depth) == entry->ip) {
            pop_words(stack->words, depth + 1);
            return;
        }
    }
}
