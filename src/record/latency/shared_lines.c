#include "record/latency/shared_lines.h"

#include "base/order.h"
#include "base/quantity.h"

#define SLOT_BITS 12
#define AT_ONCE_NS (50 * NS_PER_MS) // Two rounds of the recorder.

// What one burst did with one line.
struct line_use {
    uint32_t tag, tid, cpu;
    uint16_t access_interval, write_interval; // In instructions. The second is 0 with no write.
    uint64_t time, usual_bytes;
};

struct shared_lines {
    struct line_use slots[1 << SLOT_BITS][2]; // The latest use, and the one before by another.
};

struct shared_lines *shared_lines_create(void)
{
    return g_new0(struct shared_lines, 1);
}

// Samples of different CPUs do not come in order of time.
static bool is_concurrent(const struct line_use *own, const struct line_use *other)
{
    return own->tag == other->tag && own->tid != other->tid && own->cpu != other->cpu &&
           MAX(own->time, other->time) - MIN(own->time, other->time) < AT_ONCE_NS;
}

void shared_lines_add(struct shared_lines *shared, const struct raw_sample *tick, uint32_t space,
                      const struct dataflow *flow, struct line_sharing *sharing)
{
    for (unsigned i = 0; i < flow->line_count; i++) {
        const struct touched_line *line = &flow->lines[i];
        const struct line_use own = {line->number + space * 2654435761U,
                                     tick->tid,
                                     tick->cpu,
                                     (uint16_t)(flow->count / line->accesses),
                                     (uint16_t)(line->writes ? flow->count / line->writes : 0),
                                     tick->time,
                                     line->usual_bytes};
        struct line_use *uses = shared->slots[own.tag * HASH_MULTIPLIER >> (64 - SLOT_BITS)];
        if (uses[0].tid != own.tid)
            uses[1] = uses[0];
        uses[0] = own;
        // Another's read takes a line away only from a thread that writes it.
        const struct line_use *other = &uses[1];
        const uint16_t interval = line->writes ? other->access_interval : other->write_interval;
        sharing[i] = (struct line_sharing){is_concurrent(&own, other) ? interval : 0,
                                           own.usual_bytes & other->usual_bytes};
    }
}
