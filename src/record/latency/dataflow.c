#include "record/latency/dataflow.h"

#include <glib.h>
#include <string.h>

// For each register, and for the flags: the node that wrote it last.
struct writers {
    uint16_t slots[ALL_SLOTS];
    uint16_t flags;
};

static bool reads_flags(const struct step *step)
{
    return step->operation == DO_BRANCH || step->operation == DO_MOVE_IF ||
           step->operation == DO_SET_IF || step->operation == DO_ADD_CARRY ||
           step->operation == DO_SUBTRACT_BORROW;
}

// A load of one lane with MOVSD names its target as an input, but keeps nothing of it.
static bool reads_left(const struct step *step)
{
    bool reads = step->operation != DO_VECTOR_PICK;
    for (unsigned lane = 0; !reads && lane < 4; lane++)
        reads = ((uint64_t)step->immediate >> 4 * lane & 0xf) < PICK_RIGHT;
    return reads;
}

static void note_outputs(struct writers *writers, const struct step *step, uint16_t index)
{
    // Branches, jumps, calls and returns do not write their `target`.
    if (step->operation < DO_BRANCH || step->operation > DO_RETURN)
        writers->slots[step->target % ALL_SLOTS] = index;
    if (step->sets_flags | step->spoils_flags)
        writers->flags = index;
    if (step->operation == DO_OTHER) {
        for (uint64_t written = (uint64_t)step->immediate; written; written >>= 8)
            writers->slots[(written - 1) % ALL_SLOTS] = index;
    } else if (step->operation == DO_MULTIPLY_WIDE || step->operation == DO_MULTIPLY_WIDE_SIGNED) {
        writers->slots[step->variant % ALL_SLOTS] = index;
    } else if (step->operation == DO_DIVIDE || step->operation == DO_DIVIDE_SIGNED) {
        writers->slots[SLOT_DX] = index;
    }
    // A CPU keeps track of the stack pointer by itself, so that no instruction waits for it.
    writers->slots[SLOT_MEMORY] = writers->slots[SLOT_SP] = 0;
}

static uint16_t find_line(struct dataflow *flow, uint32_t number, uint16_t node)
{
    for (uint32_t slot = number * 2654435761U >> (32 - LINE_SLOT_BITS);; slot++) {
        uint16_t *found = &flow->line_slots[slot % G_N_ELEMENTS(flow->line_slots)];
        if (!*found) {
            const uint32_t page = number / (PAGE_BYTES / LINE_BYTES);
            flow->lines[flow->line_count++] = (struct touched_line){
                number, node, .is_in_used_page = flow->pages[page % PAGE_SLOTS] == page};
            flow->pages[page % PAGE_SLOTS] = page;
            *found = flow->line_count;
        }
        if (flow->lines[*found - 1].number == number)
            return *found - 1;
    }
}

// Only the first line of an access counts.
static void add_access(struct dataflow *flow, uint16_t index, unsigned size)
{
    struct node *node = &flow->nodes[index];
    const unsigned offset = node->entry->address % LINE_BYTES;
    size = MIN(size, LINE_BYTES - offset);
    node->bytes = UINT64_MAX >> (LINE_BYTES - size) << offset;
    node->line = find_line(flow, node->entry->address / LINE_BYTES, index);
    struct touched_line *line = &flow->lines[node->line];
    line->accesses++;
    line->writes += node->stores;
    line->used |= node->prefetches ? 0 : node->bytes;
    line->usual_bytes = line->lead ? line->usual_bytes : node->bytes;
    line->lead = line->usual_bytes == node->bytes ? line->lead + 1 : line->lead - 1;
    for (unsigned word = offset / 8; word <= (offset + size - 1) / 8; word++) {
        const uint16_t store = line->last_stores[word];
        if (node->loads && store > node->store && flow->nodes[store].bytes & node->bytes)
            node->store = store;
        if (node->stores)
            line->last_stores[word] = index;
    }
    node->is_blocked = node->store && node->bytes & ~flow->nodes[node->store].bytes;
}

// Where an instruction loads from one place and stores to another, the path has only the first.
static void describe_access(struct dataflow *flow, uint16_t index)
{
    struct node *node = &flow->nodes[index];
    const uint8_t operation = node->step->operation;
    const bool pushes = operation == DO_PUSH || operation == DO_CALL,
               is_string = operation == DO_COPY_STRING || operation == DO_FILL_STRING;
    if (node->entry->address_is_unknown)
        return;
    const bool prefetches = operation == DO_PREFETCH,
               loads =
                   !prefetches && (node->step->traits & STEP_READS || operation == DO_COPY_STRING),
               stores = node->step->traits & STEP_WRITES || operation == DO_FILL_STRING ||
                        (pushes && !loads);
    node->prefetches = prefetches;
    node->loads = loads;
    node->stores = stores;
    if (prefetches || loads || stores)
        add_access(flow, index,
                   is_string && node->step->variant ? LINE_BYTES
                                                    : node->step->memory_size ?: node->step->size ?: 1);
}

void dataflow_build(struct dataflow *flow, const struct burst *burst, const struct step *steps)
{
    struct writers writers = {0};
    flow->count = (uint16_t)MIN(burst->path_length, PATH_MAX_LENGTH);
    flow->line_count = 0;
    memset(flow->line_slots, 0, sizeof flow->line_slots);
    memset(flow->pages, 0, sizeof flow->pages);
    for (uint16_t index = 1; index <= flow->count; index++) {
        const struct path_entry *entry = &burst->path[index - 1];
        const struct step *step = &steps[entry->step % STEPS_MAX];
        const uint16_t *slots = writers.slots;
        flow->nodes[index] = (struct node){
            entry,
            step,
            {slots[step->base % ALL_SLOTS], slots[step->index % ALL_SLOTS]},
            {reads_left(step) ? slots[step->left % ALL_SLOTS] : 0, slots[step->right % ALL_SLOTS],
             slots[step->mask % ALL_SLOTS], reads_flags(step) ? writers.flags : 0},
        };
        describe_access(flow, index);
        note_outputs(&writers, step, index);
    }
}
