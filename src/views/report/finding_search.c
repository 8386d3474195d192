#include "views/report/finding_search.h"

#include <math.h>

#define PLACES_NAMED_MAX 3

// Without a gain, a finding ranks by the most that it could gain.
static double rank_of(const struct search *search, const struct finding *finding)
{
    const struct profile *profile = search->profile;
    if (!isnan(finding->gain))
        return finding->gain;
    if (profile->sampled_time)
        return finding->share * (double)profile->total.sums.cost / (double)profile->sampled_time;
    // Its share of the cost is taken to wait as much as the rest does.
    return finding->share * fmin(column_value(column_named("gain"), profile, &profile->total), 1);
}

static void merge(struct finding *into, const struct finding *from, const char *place)
{
    const double gain = into->gain + from->gain;
    into->gain = gain > 1 ? 1 : gain;
    into->share += from->share;
    into->rank += from->rank;
    g_autofree char *listed = g_strconcat(into->title, ",", NULL),
                    *entry = g_strconcat(" ", place, ",", NULL);
    if (!g_str_equal(into->subject, from->subject) || strstr(listed, entry) ||
        ++into->places > PLACES_NAMED_MAX + 1)
        return;
    g_autofree char *title = into->title;
    into->title = into->places > PLACES_NAMED_MAX ? g_strconcat(title, " and lesser lines", NULL)
                                                  : g_strconcat(title, ", ", place, NULL);
}

void search_add(const struct search *search, struct finding finding, const char *place,
                bool certain)
{
    const char *hedge = search->profile->traits.infers_access && !certain ? "likely " : "";
    finding.title = g_strconcat(hedge, finding.subject, place, NULL);
    finding.share_of = finding.share_of ?: "cost";
    finding.rank = rank_of(search, &finding);
    finding.places = 1;
    for (guint i = 0; i < search->findings->len; i++) {
        struct finding *earlier = &g_array_index(search->findings, struct finding, i);
        if (g_str_equal(earlier->kind, finding.kind) &&
            g_str_equal(earlier->advice, finding.advice)) {
            merge(earlier, &finding, place);
            finding_clear(&finding);
            return;
        }
    }
    g_array_append_val(search->findings, finding);
}
