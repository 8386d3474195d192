#include "session/pooling.h"

#include "arch/common/pmu.h"
#include "memlens/error.h"
#include "perfdata/group_counts.h"

bool pooling_claims(const struct backend *backend, const struct recording *recording,
                    const struct event *event, const char *wanted)
{
    // A member of a group has only counts. A back end that pools would take them for accesses.
    return (!wanted || strstr(event->name, wanted)) &&
           (backend->one_event || !event_is_only_counted(&event->attr)) &&
           backend->claims(event, &recording->machine,
                           g_strcmp0(recording->backend, backend->name) == 0);
}

const struct backend *pooling_choose_backend(const struct recording *recording, const char *wanted,
                                             GError **error)
{
    const GPtrArray *events = recording->events;
    for (const struct backend *const *backend = backends; *backend; backend++) {
        for (guint i = 0; i < events->len; i++) {
            if (pooling_claims(*backend, recording, events->pdata[i], wanted))
                return *backend;
        }
    }
    g_autoptr(GString) names = g_string_new(NULL);
    for (guint i = 0; i < events->len; i++)
        g_string_append_printf(names, "\n  %s", ((const struct event *)events->pdata[i])->name);
    g_set_error(error, MEMLENS_ERROR, ERROR_FORMAT, "no event's name holds '%s'. It has:%s", wanted,
                names->str);
    return NULL;
}

static const char *settings_difference(const struct traits *a, const struct traits *b)
{
    if (!g_str_equal(a->period_unit, b->period_unit))
        return "count modes";
    if (a->threshold != b->threshold || a->l3_miss_only != b->l3_miss_only ||
        a->streaming_stores_only != b->streaming_stores_only)
        return "thresholds";
    const uint32_t parts_of_cost = HAS_COST | HAS_METRIC(METRIC_TLB_REFILL);
    return (a->can_have ^ b->can_have) & parts_of_cost ? "fields, such as raw IBS data" : NULL;
}

// Stores have no threshold, so they may stand beside any loads of their PMU.
static bool may_join(const struct profile *profile, const struct event *event,
                     const struct traits *traits)
{
    return profile_event(profile)->attr.type == event->attr.type &&
           (profile->traits.op == OP_STORE || traits->op == OP_STORE ||
            !settings_difference(&profile->traits, traits));
}

static struct profile *find_profile(GPtrArray *profiles, const struct backend *backend,
                                    const struct event *event, const struct traits *traits,
                                    const struct collections *wanted)
{
    guint index = backend->one_event ? profiles->len : 0;
    while (index < profiles->len && !may_join(profiles->pdata[index], event, traits))
        index++;
    if (index == profiles->len)
        g_ptr_array_add(profiles, profile_create(traits, wanted));
    struct profile *profile = profiles->pdata[index];
    const uint32_t can_have = profile->traits.can_have | traits->can_have;
    if (profile->traits.op == OP_STORE)
        profile->traits = *traits;
    profile->traits.can_have = can_have;
    return profile;
}

static struct profile *add_event(struct profile *profile, struct event *event,
                                 const struct traits *traits)
{
    g_ptr_array_add(profile->events, event);
    g_ptr_array_add(profile->units, UNCONST(traits->period_unit));
    return profile;
}

struct profile *pooling_join(GPtrArray *profiles, const struct backend *backend,
                             struct event *event, const struct traits *traits,
                             const struct collections *wanted)
{
    struct profile *profile = add_event(
        find_profile(profiles, backend, event, traits->joins ?: traits, wanted), event, traits);
    return traits->joins ? add_event(profile_join(profile, traits), event, traits) : profile;
}

// The threshold is measured anew for each recording, and varies a little on one machine.
static bool miss_thresholds_differ(const struct profile *a, const struct profile *b)
{
    if (!profile_timed(a) || !profile_timed(b))
        return false;
    const uint32_t first = profile_timed(a)->traits.miss_threshold,
                   second = profile_timed(b)->traits.miss_threshold;
    return 2 * MAX(first, second) > 3 * MIN(first, second);
}

const char *pooling_difference(const struct backend *backend, const struct profile *a,
                               const struct profile *b)
{
    const struct event *first = profile_event(a), *second = profile_event(b);
    if (backend->one_event &&
        (first->attr.type != second->attr.type || first->attr.config != second->attr.config))
        return "events";
    if ((pmu_is_hybrid(first) || pmu_is_hybrid(second)) && g_strcmp0(first->pmu, second->pmu) != 0)
        return "kinds of core";
    return miss_thresholds_differ(a, b) ? "thresholds"
                                        : settings_difference(&a->traits, &b->traits);
}
