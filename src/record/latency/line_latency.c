#include "record/latency/line_latency.h"

#include "base/order.h"

#include <glib.h>

#define RECENT_PAGES 512       // Half of what a small TLB holds.
#define L3_NS 12.0F            // Beyond an L1 hit.
#define FALSE_MISSES_MAX 0.08F // More are real, as when a line was recent only by chance.
#define READING_NS_MAX 600.0F  // A few slower ones would sway a mean.
#define MEMORY_OF_MEAN 2048    // At this many readings, the older ones lose half of their weight.
#define PRIOR_READINGS 24      // The weight of the overall mean in that of one instruction.

static void add_reading(struct running_mean *mean, float value)
{
    const float kept = mean->count >= MEMORY_OF_MEAN ? 0.5F : 1;
    *mean = (struct running_mean){mean->count * kept + 1, mean->sum * kept + value};
}

static float mean_of(struct running_mean mean)
{
    return mean.count > 0 ? mean.sum / mean.count : 0;
}

// `own` rests on `count` readings.
static float blend(float own, float count, float usual)
{
    return (own * count + usual * PRIOR_READINGS) / (count + PRIOR_READINGS);
}

static float blend_means(struct running_mean own, struct running_mean all)
{
    return blend(mean_of(own), own.count, mean_of(all));
}

// Adds a line or a page to the set. Returns whether it was there already, as in an LRU cache with
// `capacity` entries.
static bool recent_set_add(struct recent_set *set, uint32_t capacity, uint32_t space,
                           uint32_t number)
{
    const uint32_t tag = number + space * 2654435761U;
    struct recent_slot *slot = &set->slots[(tag * HASH_MULTIPLIER >> 40) % RECENT_SLOTS];
    const bool is_recent = slot->tag == tag && set->clock - slot->time < capacity;
    set->clock += !is_recent;
    *slot = (struct recent_slot){tag, set->clock};
    return is_recent;
}

static float walk_of(const struct latency_means *means, float usual)
{
    return blend(mean_of(means->with_walk) - mean_of(means->without_walk),
                 MIN(means->with_walk.count, means->without_walk.count), usual);
}

// Returns the mean page walk of the instruction, with whatever the interrupt adds to it.
static float add_walk_reading(struct line_latency *latency, struct latency_means *own, float ns,
                              bool walked)
{
    ns = MIN(ns, READING_NS_MAX);
    add_reading(walked ? &latency->all.with_walk : &latency->all.without_walk, ns);
    add_reading(walked ? &own->with_walk : &own->without_walk, ns);
    return walk_of(own, walk_of(&latency->all, 0));
}

// A recent line is in the cache, yet is sometimes timed as a miss. The same share of all other
// readings must be false misses too, so that many are discarded at random.
static bool is_true_miss(struct line_latency *latency, const struct latency_means *own)
{
    latency->random = latency->random * 1664525 + 1013904223;
    const float chance = (float)(latency->random >> 8) / (1 << 24);
    const float rate = blend_means(own->misses[false], latency->all.misses[false]),
                false_rate = blend_means(own->misses[true], latency->all.misses[true]);
    return rate > 3 * FALSE_MISSES_MAX || chance * rate >= MIN(false_rate, FALSE_MISSES_MAX);
}

// The chance that a line which is not recent is beyond L2. It takes a second or so for bursts to
// meet as many lines as L2 holds. Until then, the share of recent ones is scaled up.
static float chance_of_l3(const struct line_latency *latency, const struct latency_means *own)
{
    const float recent = mean_of(own->recent),
                in_l2 = recent * (float)latency->l2_lines / MAX(mean_of(own->known), 1);
    return in_l2 < 1 ? MIN((1 - in_l2) / (1 - recent), 1) : 0;
}

struct line_wait line_latency_add(struct line_latency *latency, struct latency_means *own,
                                  uint32_t space, const struct path_entry *access,
                                  bool is_in_used_page)
{
    const bool has_line = recent_set_add(&latency->lines, latency->l2_lines, space,
                                         access->address / LINE_BYTES),
               has_page = recent_set_add(&latency->pages, RECENT_PAGES, space,
                                         access->address / PAGE_BYTES);
    add_reading(&own->recent, has_line);
    add_reading(&own->known, (float)MIN(latency->lines.clock, latency->l2_lines));
    struct line_wait wait = {0};
    if (access->timing == NOT_TIMED)
        return wait;
    const bool walked = access->timing == TIMED_WITH_WALK;
    const float threshold = (float)latency->miss_threshold;
    float ns = access->ns;
    if (has_line && has_page && ns <= threshold)
        add_reading(walked ? &latency->idle.with_walk : &latency->idle.without_walk, ns);
    if (!has_page) {
        const float walk = add_walk_reading(latency, own, ns, walked),
                    idle_walk = walk_of(&latency->idle, 0);
        wait.walk_ns = MAX(walk - MAX(idle_walk, 0), 0);
        ns -= walked ? walk : 0;
    }
    if (!walked) {
        add_reading(&own->misses[has_line], ns > threshold);
        add_reading(&latency->all.misses[has_line], ns > threshold);
    }
    wait.is_miss = !has_line && ns > threshold && is_true_miss(latency, own);
    // A hit near another access is mostly one on a small block, or on a line that was prefetched.
    if (wait.is_miss)
        wait.data_ns = ns;
    else if (!has_line && !is_in_used_page)
        wait.data_ns = L3_NS * chance_of_l3(latency, own);
    return wait;
}
