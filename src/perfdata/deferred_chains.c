#include "perfdata/deferred_chains.h"

#include "perfdata/chain.h"

// Newer than the kernel headers that we build with.
#define CONTEXT_USER_DEFERRED ((uint64_t)-640)
#define FLAG_DEFER_CALLCHAIN (UINT64_C(1) << 38)

#define WORD sizeof(uint64_t)
#define FRAMES_MAX 512 // No view shows more, and many samples may share one chain.
// A few are always missing: a thread that exits never returns to user mode.
#define NOTABLE_SHARE 0.05

struct deferred_chain {
    uint64_t cookie; // First, so that a chain is its own key.
    uint64_t position;
    size_t count;
    uint64_t frames[];
};

struct deferred_chains {
    GHashTable *by_cookie;
    GQueue by_position;
    uint64_t wanted, missing; // In samples.
};

struct deferred_chains *deferred_chains_create(void)
{
    struct deferred_chains *chains = g_new0(struct deferred_chains, 1);
    chains->by_cookie = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    return chains;
}

void deferred_chains_destroy(struct deferred_chains *chains)
{
    g_queue_clear(&chains->by_position);
    g_hash_table_unref(chains->by_cookie);
    g_free(chains);
}

void deferred_chains_add(struct deferred_chains *chains, const struct run *run)
{
    struct cursor cursor = cursor_in_record(run->bytes);
    const uint64_t cookie = cursor_u64(&cursor), recorded = cursor_u64(&cursor);
    const uint8_t *frames = cursor_take_array(&cursor, recorded, WORD);
    if (cursor.overrun || deferred_chains_have(chains, cookie))
        return;
    const size_t count = (size_t)MIN(recorded, FRAMES_MAX);
    struct deferred_chain *chain = g_malloc(sizeof *chain + count * WORD);
    *chain = (struct deferred_chain){cookie, run->position, count};
    memcpy(chain->frames, frames, count * WORD);
    g_hash_table_add(chains->by_cookie, chain);
    g_queue_push_tail(&chains->by_position, chain);
}

bool deferred_chains_have(const struct deferred_chains *chains, uint64_t cookie)
{
    return g_hash_table_contains(chains->by_cookie, &cookie);
}

void deferred_chains_forget_before(struct deferred_chains *chains, uint64_t position)
{
    for (const struct deferred_chain *oldest;
         (oldest = g_queue_peek_head(&chains->by_position)) && oldest->position < position;)
        g_hash_table_remove(chains->by_cookie, g_queue_pop_head(&chains->by_position));
}

void *deferred_chains_join(struct deferred_chains *chains, struct raw_sample *sample)
{
    const uint64_t cookie = sample_cookie(sample);
    if (!cookie)
        return NULL;
    sample->chain_size -= 2;
    const struct deferred_chain *chain = g_hash_table_lookup(chains->by_cookie, &cookie);
    chains->wanted++;
    chains->missing += !chain;
    return chain ? chain_add_user_frames(sample, chain->frames, chain->count) : NULL;
}

void deferred_chains_explain(const struct deferred_chains *chains, struct recording *recording)
{
    if ((double)chains->missing > NOTABLE_SHARE * (double)chains->wanted)
        recording_warn(
            recording,
            "%.0f%% of the call chains lack their user part: the kernel deferred it, and "
            "the thread did not return to user mode in time, or the record was lost.",
            100 * (double)chains->missing / (double)chains->wanted);
}

bool event_defers_chains(const struct perf_event_attr *attr)
{
    uint64_t flags; // The bit fields, which follow read_format.
    memcpy(&flags, (const uint8_t *)attr + offsetof(struct perf_event_attr, read_format) + WORD,
           sizeof flags);
    return flags & FLAG_DEFER_CALLCHAIN;
}

uint64_t sample_cookie(const struct raw_sample *sample)
{
    uint64_t last[2] = {0};
    if (sample->chain_size >= G_N_ELEMENTS(last))
        memcpy(last, sample->chain + sample->chain_size * WORD - sizeof last, sizeof last);
    return last[0] == CONTEXT_USER_DEFERRED ? last[1] : 0;
}
