#include "views/report/untyped.h"

#include "base/text.h"
#include "query/accesses.h"
#include "render/style.h"

#include <math.h>
#include <string.h>

struct untyped_share untyped_share_of(const struct ranking *ranking)
{
    const bool of_all = keys_read_accesses(&ranking->request.keys);
    double parts[UNTYPED_COUNT];
    memcpy(parts, ranking->untyped, sizeof parts);
    if (of_all) {
        cells_expect_accesses(ranking->catalog->resolver, ranking->profile);
        FOR_EACH_CELL (cell, ranking->profile->cells) {
            if (!cell->hidden)
                parts[cell_access(ranking->catalog->resolver, cell)->untyped] +=
                    profile_share(ranking->profile, &cell->tally.sums);
        }
    }
    double untyped = 0, largest = 0;
    enum untyped reason = TYPED;
    for (enum untyped each = TYPED + 1; each < UNTYPED_COUNT; each++) {
        untyped += parts[each];
        reason = parts[each] > largest ? each : reason;
        largest = fmax(largest, parts[each]);
    }
    const double whole = parts[TYPED] + untyped;
    if (!(whole > 0))
        return (struct untyped_share){NAN};
    return (struct untyped_share){untyped / whole, reason, largest / whole, !of_all};
}

void untyped_add_notes(struct untyped_share untyped, const struct profile *profile,
                       GPtrArray *notes)
{
    const struct event *event = profile->events->pdata[0];
    if (untyped.share < 1 && !(profile->traits.can_have & HAS_OP) && !event->attr.precise_ip)
        sentences_add(
            notes, "Types and members are those of the sampled address. With this event, that is "
                   "often a later instruction than the one that waited.");
    if (!untyped.reason)
        return;
    g_autofree char *share = style_percent(untyped.share),
                    *part = style_percent(untyped.reason_share);
    sentences_add(notes, "%s of the cost%s has no type. The main reason, for %s: %s.", share,
                  untyped.of_rows ? " in rows of 1% or more" : "", part,
                  untyped_names[untyped.reason].phrase);
}
