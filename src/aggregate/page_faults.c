#include "aggregate/page_faults.h"

static void *create(G_GNUC_UNUSED const void *options)
{
    return intern_table_create_with_values(2, sizeof(struct fault_time));
}

static void destroy(void *self)
{
    intern_table_destroy(self);
}

static struct fault_time *time_at(struct intern_table *table, struct site site)
{
    return intern_table_at(table, (uint64_t[]){(uintptr_t)site.image, site.offset});
}

static void add_fault(struct fault_time *time, const struct raw_sample *tick)
{
    time->caused += tick->period;
    time->samples++;
}

static void add_ticks(void *self, const struct batch *batch)
{
    for (const struct raw_sample *raw = batch->raws; raw < batch->raws + batch->count; raw++) {
        const uint64_t ip = tick_faulting_ip(raw);
        if (ip)
            add_fault(time_at(self, locator_site(batch->locator, raw, PERF_RECORD_MISC_USER, ip)),
                      raw);
    }
}

static bool add_batch(void *self, const struct batch *batch, G_GNUC_UNUSED GError **error)
{
    for (unsigned i = 0; batch->traits->infers_access && i < batch->count; i++) {
        const struct sample *sample = &batch->samples[i];
        if (sample->has_faulted)
            add_fault(time_at(self, batch->sites[i]), sample->raw);
        if (sample->has_faulted || tick_faulting_ip(sample->raw))
            time_at(self, batch->sites[i])->served += sample->raw->period;
    }
    return true;
}

static void merge(void *self, void *other)
{
    struct intern_table *from = other;
    for (uint32_t i = 0; i < from->count; i++) {
        const struct fault_time *part = intern_table_value(from, i);
        struct fault_time *sum = intern_table_at(self, intern_table_get(from, i));
        *sum = (struct fault_time){sum->caused + part->caused, sum->served + part->served,
                                   sum->samples + part->samples};
    }
    intern_table_empty(from);
}

const struct collector page_faults_collector = {
    0, false, create, destroy, add_batch, merge, .add_ticks = add_ticks};
