#include "perfdata/replay.h"

#include <string.h>

void replay_add(struct replay *sum, const struct replay *other)
{
    for (size_t i = 0; i < REPLAY_SUM_COUNT; i++)
        sum->sums[i] += other->sums[i];
    for (size_t i = 0; i < REPLAY_VOTE_COUNT; i++)
        majority_add(&sum->votes[i], other->votes[i]);
}

double replay_ratio(const struct replay *replay, enum replay_sum part, enum replay_sum whole)
{
    return (double)replay->sums[part] / (double)MAX(replay->sums[whole], 1);
}

bool replay_mostly_from(const struct replay *replay, enum replay_sum origin)
{
    return 2 * (double)replay->sums[origin] >
           (double)replay->sums[REPLAY_MISS_WAIT] + (double)replay->sums[REPLAY_WALK_WAIT];
}

double replay_wait(const struct replay *replay)
{
    double wait = 0;
    for (size_t i = REPLAY_FIRST_WAIT; i <= REPLAY_LAST_WAIT; i++)
        wait += (double)replay->sums[i];
    return wait;
}

// A later version may make replays longer.
struct replays_header replays_header_of(GBytes *attachment)
{
    struct replays_header header = {0};
    if (attachment && g_bytes_get_size(attachment) >= sizeof header)
        memcpy(&header, g_bytes_get_data(attachment, NULL), sizeof header);
    return header.replay_size >= sizeof(struct replay) ? header : (struct replays_header){0};
}

bool replays_find(GBytes *attachment, uint64_t key, struct replay *found)
{
    const struct replays_header header = replays_header_of(attachment);
    if (!header.replay_size)
        return false;
    const uint8_t *first = (const uint8_t *)g_bytes_get_data(attachment, NULL) + sizeof header;
    size_t low = 0, high = (g_bytes_get_size(attachment) - sizeof header) / header.replay_size;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        memcpy(found, first + middle * header.replay_size, sizeof *found);
        if (found->key == key)
            return true;
        if (found->key < key)
            low = middle + 1;
        else
            high = middle;
    }
    return false;
}
