// Finds the recorder's replays of the instructions that the timer's samples are charged to.
#pragma once

#include "aggregate/collector.h"
#include "perfdata/replay.h"

extern const struct collector replays_collector;

// The site at the distance that a replay's vote gives. One that is far away may be in another
// image, where the distance means nothing, so the result is then `site` itself.
static inline struct site replay_voted_site(const struct replay *replay, enum replay_vote vote,
                                            struct site site)
{
    const int64_t distance = replay->votes[vote].value;
    return (struct site){site.image,
                         site.offset + (uint64_t)(ABS(distance) < 1 << 16 ? distance : 0)};
}

// A table of struct replay, by a site's image and offset. Each is the sum over all processes that
// were sampled at that site. The caller destroys it.
struct intern_table *replays_by_site(const void *collected);

// NULL if that table has none for the site.
const struct replay *replays_at(const struct intern_table *replays, struct site site);
