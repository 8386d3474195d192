#include "views/report/answer.h"

#include "base/text.h"
#include "render/style.h"
#include "views/values.h"

#include <math.h>

#define UNJUDGED_SHOWN_MIN 0.1
#define SHOWN_MIN 0.005 // For the parts that most programs lack.

static const struct {
    const char *key, *name;
    bool is_rare;
} part_names[PART_COUNT] = {
    [PART_CACHE_MISSES] = {"cache_misses", "cache misses"},
    [PART_PAGE_WALKS] = {"page_walks", "page walks"},
    [PART_CONTENTION] = {"contention", "contention"},
    [PART_PAGE_FAULTS] = {"page_faults", "page faults"},
    [PART_STORE_FORWARDING] = {"store_forwarding", "failed store forwarding", true},
    [PART_NOT_JUDGED] = {"not_judged", "not judged", true},
};

static double sum_before(const struct time_split *split, enum time_part end)
{
    double sum = 0;
    for (enum time_part part = 0; part < end; part++)
        sum += fmax(split->parts[part], 0);
    return fmin(sum, 1);
}

static char *list_parts(const struct time_split *split)
{
    GString *text = g_string_new(NULL);
    for (enum time_part part = 0; part < PART_COUNT; part++) {
        if (split->parts[part] >= (part_names[part].is_rare ? SHOWN_MIN : 0))
            g_string_append_printf(text, "%s%s %.0f%%", text->len ? ", " : "",
                                   part_names[part].name, 100 * split->parts[part]);
    }
    if (split->basis != BASIS_COST)
        g_string_append_printf(text, ", everything else %.0f%%",
                               100 * (1 - sum_before(split, PART_COUNT)));
    *text->str = g_ascii_toupper(*text->str);
    return g_string_free(g_string_append_c(text, '.'), false);
}

static void describe_timer(const struct time_split *split, const struct profile *profile,
                           const char *time, GPtrArray *sentences)
{
    g_autofree char *faults = split->parts[PART_PAGE_FAULTS] >= SHOWN_MIN
                                  ? g_strdup_printf("Page faults take %.0f%% more. ",
                                                    100 * split->parts[PART_PAGE_FAULTS])
                                  : g_strdup("");
    sentences_add(sentences, "Memory accesses%s take %.0f%% of the %s, cache hits included.",
                  profile->total.sums.cpu_time ? " and undecoded code" : "",
                  100 * split->parts[PART_NOT_JUDGED], time);
    sentences_add(sentences, "%s%s", faults,
                  profile_timed(profile)
                      ? "Too little of that was replayed to tell how much is a wait."
                      : "To see how much of that is a wait, record with sudo and --latency.");
}

void answer_describe(const struct time_split *split, const struct profile *profile,
                     GPtrArray *sentences)
{
    if (split->basis == BASIS_NONE)
        return;
    const struct perf_event_attr *attr = &profile_event(profile)->attr;
    const bool of_timer = profile->traits.infers_access;
    g_autofree char *duration = style_duration(split->cpu_time),
                    *time = g_strdup_printf("%s of CPU time%s", duration,
                                            of_timer && attr->exclude_kernel ? " in user code"
                                            : of_timer && attr->exclude_user ? " in the kernel"
                                                                             : "");
    if (split->basis == BASIS_TIMER) {
        describe_timer(split, profile, time, sentences);
        return;
    }
    g_autofree char *parts = list_parts(split);
    const double total = 100 * sum_before(split, PART_NOT_JUDGED);
    if (split->basis == BASIS_COST) {
        sentences_add(sentences, "What the sampled accesses waited for, as shares of the cost:");
        sentences_add(sentences, "%s These samples do not tell what share of the CPU time that is.",
                      parts);
    } else if (split->basis == BASIS_LATENCIES) {
        sentences_add(sentences, "Memory costs up to %.0f%% of the %s.", total, time);
        sentences_add(sentences,
                      "%s This rests on each miss's latency over the requests in flight. "
                      "Other work may hide a part of it.",
                      parts);
    } else {
        if (split->parts[PART_NOT_JUDGED] < UNJUDGED_SHOWN_MIN)
            sentences_add(sentences, "Memory costs about %.0f%% of the %s.", total, time);
        else
            sentences_add(sentences, "Memory costs between %.0f%% and %.0f%% of the %s.", total,
                          100 * sum_before(split, PART_COUNT), time);
        sentences_add(sentences, "%s", parts);
    }
}

json_t *json_of_answer(const struct time_split *split)
{
    static const char *const bases[] = {[BASIS_REPLAYS] = "replays",
                                        [BASIS_TIMER] = "timer",
                                        [BASIS_LATENCIES] = "latencies",
                                        [BASIS_COST] = "cost"};
    if (split->basis == BASIS_NONE)
        return json_null();
    json_t *object = json_pack("{ss so}", "basis", bases[split->basis], "cpu_time",
                               json_figure(split->cpu_time, FIGURE_COST));
    for (enum time_part part = 0; part < PART_COUNT; part++)
        fields_set(object, part_names[part].key, json_figure(split->parts[part], FIGURE_FRACTION));
    const double rest = split->basis == BASIS_COST ? NAN : 1 - sum_before(split, PART_COUNT);
    fields_set(object, "other", json_figure(rest, FIGURE_FRACTION));
    return object;
}
