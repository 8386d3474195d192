#include "perfdata/stored_chains.h"

#include "base/cursor.h"
#include "base/intern_table.h"

#include <zlib.h>

#define KEY_WORDS 3
#define NO_FRAME 0

struct stored_sample {
    uint64_t frame; // The innermost.
    uint64_t failure, culprit;
};

struct stored_chains {
    struct intern_table *frames; // Each is its caller's index and an address, so chains share them.
    struct intern_table *samples; // Of struct stored_sample.
};

static bool parse(const struct stored_chains *chains, struct cursor cursor)
{
    for (uint64_t index = 1, count = cursor_u64(&cursor); index <= count; index++) {
        uint64_t frame[2];
        cursor_copy(&cursor, frame, sizeof frame);
        if (cursor.overrun || frame[0] >= index || intern_table_add(chains->frames, frame) != index)
            return false;
    }
    while (cursor_left(&cursor)) {
        uint64_t key[KEY_WORDS];
        struct stored_sample sample;
        cursor_copy(&cursor, key, sizeof key);
        cursor_copy(&cursor, &sample, sizeof sample);
        if (sample.frame >= chains->frames->count || sample.failure >= UNWIND_FAILURE_COUNT)
            return false;
        *(struct stored_sample *)intern_table_at(chains->samples, key) = sample;
    }
    return !cursor.overrun;
}

struct stored_chains *stored_chains_create(GBytes *attachment)
{
    struct stored_chains *chains = g_new(struct stored_chains, 1);
    *chains = (struct stored_chains){
        intern_table_create(2),
        intern_table_create_with_values(KEY_WORDS, sizeof(struct stored_sample))};
    intern_table_add(chains->frames, (uint64_t[2]){UINT64_MAX}); // It takes the index NO_FRAME.
    if (!parse(chains,
               cursor_over(g_bytes_get_data(attachment, NULL), g_bytes_get_size(attachment))))
        g_clear_pointer(&chains, stored_chains_destroy);
    return chains;
}

void stored_chains_destroy(struct stored_chains *chains)
{
    intern_table_destroy(chains->frames);
    intern_table_destroy(chains->samples);
    g_free(chains);
}

// A sample's position would not do, since it changes in the archive.
static void make_key(const struct raw_sample *sample, uint64_t key[KEY_WORDS])
{
    key[0] = sample->tid;
    key[1] = sample->time ?: crc32_z(0, sample->stack, (size_t)sample->stack_size);
    key[2] = sample->ip;
}

bool stored_chains_find(const struct stored_chains *chains, const struct raw_sample *sample,
                        struct user_chain *chain)
{
    uint64_t key[KEY_WORDS];
    make_key(sample, key);
    const uint32_t index = intern_table_find(chains->samples, key);
    if (index == INTERN_NONE)
        return false;
    const struct stored_sample *stored = intern_table_value(chains->samples, index);
    chain->failure = (enum unwind_failure)stored->failure;
    chain->culprit = stored->culprit;
    chain->count = 0;
    for (uint64_t next = stored->frame; next != NO_FRAME && chain->count < USER_CHAIN_MAX;) {
        const uint64_t *frame = intern_table_get(chains->frames, (uint32_t)next);
        next = frame[0];
        chain->frames[chain->count++] = frame[1];
    }
    return true;
}
