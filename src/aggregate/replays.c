#include "aggregate/replays.h"

#include "base/order.h"
#include "perfdata/recording.h"

#include <stdlib.h>

// A key of the table. A recording from a pipe has its attachments only after the last sample, so
// the replays are looked up then.
enum {
    KEY_REPLAY,
    KEY_IMAGE,
    KEY_OFFSET,
    KEY_RECORDING,
    KEY_WIDTH
};

static void *create(G_GNUC_UNUSED const void *options)
{
    return intern_table_create(KEY_WIDTH);
}

static void destroy(void *self)
{
    intern_table_destroy(self);
}

static bool add_batch(void *self, const struct batch *batch, G_GNUC_UNUSED GError **error)
{
    uint64_t keys[BATCH_SIZE][KEY_WIDTH];
    uint32_t indices[BATCH_SIZE];
    unsigned count = 0;
    if (!batch->traits->infers_access)
        return true;
    const struct recording *recording = locator_recording(batch->locator);
    // Only a recording with timed loads has replays, and it has more events than the timer's own.
    for (unsigned i = 0; recording->events->len > 1 && i < batch->count; i++) {
        const struct sample *sample = &batch->samples[i];
        keys[count][KEY_REPLAY] = replay_key(sample->raw->pid, sample->ip);
        keys[count][KEY_IMAGE] = (uintptr_t)batch->sites[i].image;
        keys[count][KEY_OFFSET] = batch->sites[i].offset;
        keys[count][KEY_RECORDING] = (uintptr_t)recording;
        count += sample->op != OP_UNKNOWN;
    }
    intern_table_add_all(self, *keys, count, indices);
    return true;
}

static void merge(void *self, void *other)
{
    struct intern_table *from = other;
    for (uint32_t i = 0; i < from->count; i++)
        intern_table_add(self, intern_table_get(from, i));
    intern_table_empty(from);
}

const struct collector replays_collector = {0, false, create, destroy, add_batch, merge};

struct intern_table *replays_by_site(const void *collected)
{
    const struct intern_table *table = collected;
    const size_t key_size = KEY_WIDTH * sizeof(uint64_t);
    // The votes depend on the order in which they are counted, so it must not be that of threads.
    g_autofree uint64_t *keys = g_new(uint64_t, ((size_t)table->count + 1) * KEY_WIDTH);
    for (uint32_t i = 0; i < table->count; i++)
        memcpy(keys + (size_t)i * KEY_WIDTH, intern_table_get(table, i), key_size);
    qsort(keys, table->count, key_size, order_u64);
    struct intern_table *sums = intern_table_create_with_values(2, sizeof(struct replay));
    for (const uint64_t *key = keys; key < keys + (size_t)table->count * KEY_WIDTH;
         key += KEY_WIDTH) {
        const struct recording *recording = (const void *)(uintptr_t)key[KEY_RECORDING];
        struct replay replay;
        if (replays_find(recording_attachment(recording, ATTACHMENT_REPLAYS), key[KEY_REPLAY],
                         &replay))
            replay_add(intern_table_at(sums, &key[KEY_IMAGE]), &replay);
    }
    return sums;
}

const struct replay *replays_at(const struct intern_table *replays, struct site site)
{
    const uint32_t index =
        intern_table_find(replays, (uint64_t[]){(uintptr_t)site.image, site.offset});
    return index == INTERN_NONE ? NULL : intern_table_value(replays, index);
}
