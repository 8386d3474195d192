#include "perfdata/group_counts.h"

#include "base/intern_table.h"

struct group_counts {
    const struct recording *recording;
    const struct sample_parser *parser;
    struct intern_table *last; // Each counter's last value, by its id and thread.
};

struct group_counts *group_counts_create(const struct recording *recording,
                                         const struct sample_parser *parser)
{
    struct group_counts *counts = g_new(struct group_counts, 1);
    *counts = (struct group_counts){recording, parser,
                                    intern_table_create_with_values(2, sizeof(uint64_t))};
    return counts;
}

void group_counts_destroy(struct group_counts *counts)
{
    intern_table_destroy(counts->last);
    g_free(counts);
}

static const struct perf_event_attr *attr_of(const struct group_counts *counts, uint32_t event)
{
    return &((const struct event *)counts->recording->events->pdata[event])->attr;
}

// It has the place, the task and the chain of the sample, and nothing that was measured with it.
static struct raw_sample member_sample(const struct group_counts *counts, struct raw_sample sample,
                                       uint32_t event, uint64_t period)
{
    if (attr_of(counts, event)->sample_regs_user !=
        attr_of(counts, sample.event)->sample_regs_user) {
        sample.registers = NULL;
        sample.registers_abi = PERF_SAMPLE_REGS_ABI_NONE;
    }
    sample.event = event;
    sample.period = period;
    sample.address = sample.physical = sample.page_size = sample.weight = sample.data_src = 0;
    sample.raw_size = 0;
    sample.interrupt_registers = NULL;
    return sample;
}

void group_counts_add_members(struct group_counts *counts, const uint8_t *record,
                              const struct raw_sample *sample, GArray *samples)
{
    const struct perf_event_attr *attr = attr_of(counts, sample->event);
    if (!event_reads_group(attr))
        return;
    struct cursor cursor = sample_parser_counts(counts->parser, sample->event, record);
    uint64_t left = cursor_u64(&cursor);
    const uint64_t times = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
    cursor_take_array(&cursor, (uint64_t)__builtin_popcountll(attr->read_format & times),
                      sizeof(uint64_t));
    for (; left && !cursor.overrun; left--) {
        const uint64_t value = cursor_u64(&cursor), id = cursor_u64(&cursor);
        if (attr->read_format & FORMAT_LOST)
            cursor_u64(&cursor);
        const uint32_t event = sample_parser_event_index(counts->parser, id);
        if (event == NO_EVENT || !event_is_only_counted(attr_of(counts, event)) ||
            event == sample->event)
            continue;
        // Each thread that inherits an event counts from 0, under the same id. So does a new thread
        // that has the tid of an old one.
        uint64_t *last =
            intern_table_at(counts->last, (uint64_t[]){id, attr->inherit ? sample->tid : 0});
        const uint64_t period = value >= *last ? value - *last : value;
        *last = value;
        if (period) {
            const struct raw_sample member = member_sample(counts, *sample, event, period);
            g_array_append_val(samples, member);
        }
    }
}
