#include "record/jobs/tick_clock.h"

#include "base/quantity.h"
#include "memlens/alloc_log.h"

#define TRIES 3

bool tick_clock_is_usable(void)
{
    g_autofree char *source = NULL;
    return alloc_read_ticks() &&
           g_file_get_contents("/sys/devices/system/clocksource/clocksource0/current_clocksource",
                               &source, NULL, NULL) &&
           g_str_equal(source, "tsc\n");
}

void tick_clock_update(struct tick_clock *clock)
{
    // The quickest try was not interrupted.
    struct tick_anchor anchor = {0};
    uint64_t quickest = UINT64_MAX;
    for (unsigned i = 0; i < TRIES; i++) {
        const uint64_t before = alloc_read_ticks(), time = now_in_ns(), after = alloc_read_ticks();
        if (after - before <= quickest) {
            quickest = after - before;
            anchor = (struct tick_anchor){before + quickest / 2, time};
        }
    }
    const struct tick_anchor *last = &clock->anchors[(clock->count - 1) % TICK_ANCHORS];
    if (clock->count && anchor.ticks > last->ticks)
        anchor.rate = (double)(anchor.time - last->time) / (double)(anchor.ticks - last->ticks);
    clock->anchors[clock->count++ % TICK_ANCHORS] = anchor;
}
