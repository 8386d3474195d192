#include "views/top/live.h"

#include <math.h>

#include "views/report/report.h"

#define DECAY 0.75 // Each second.

OF_SAMPLE(second_of)
{
    const uint64_t time = sample->raw->time;
    return (time - MIN(time, locator_recording(batch->locator)->first_time)) / NS_PER_SECOND;
}

// Cells multiply by the seconds, so a file has them only where its histogram needs them.
static void seconds_without_latencies(const struct batch *batch, uint64_t *words)
{
    if (batch->traits->can_have & HAS_METRIC(batch->traits->latency))
        memset(words, 0, batch->count * sizeof *words);
    else
        second_of(batch, words);
}

static const struct key second_keys[] = {
    {"second", .of_cell = key_as_sampled, .of_samples = {seconds_without_latencies}},
    {"second", .of_cell = key_as_sampled, .of_samples = {second_of}},
};

// live_prepare() puts this key before all others.
static uint64_t second_of_cell(const struct cells *cells, const struct cell *cell)
{
    return cell_word(cells, cell, cells->options->keys[0]);
}

bool live_prepare(struct live *live, struct session_request *request, const char *first,
                  GError **error)
{
    g_autoptr(GStrvBuilder) groupings = g_strv_builder_new();
    g_strv_builder_add(groupings, first ?: "line");
    request->needs |= NEEDS_HIDDEN_KEYS;
    request->keys = (struct keys){1, {&second_keys[live->forgets]}};
    bool done = keys_add(&request->keys, first ?: "line", error);
    for (const char *const *name =
             (const char *[]){"function", "image", "process", "object", "line", NULL};
         done && *name; name++) {
        struct keys more = request->keys;
        if (g_str_equal(*name, first ?: "line") || !keys_add(&more, *name, NULL))
            continue;
        request->keys = more;
        g_strv_builder_add(groupings, *name);
    }
    live->groupings = g_strv_builder_end(groupings);
    return done;
}

void live_release(struct live *live)
{
    g_clear_pointer(&live->ranking, ranking_destroy);
    g_clear_pointer(&live->columns, g_array_unref);
}

void live_clear(struct live *live)
{
    live_release(live);
    g_strfreev(live->groupings);
}

struct ageing {
    uint64_t before, now;
};

static bool age_cell(void *context, const struct cells *cells, struct cell *cell)
{
    const struct ageing *ageing = context;
    const uint64_t second = MIN(second_of_cell(cells, cell), ageing->now);
    const double cost = wide_value(cell->tally.sums.weighted_cost) *
                        pow(DECAY, (double)(ageing->now - MAX(second, ageing->before)));
    cell->tally.sums.weighted_cost =
        (struct wide){(uint64_t)fmod(cost, 0x1p64), (uint64_t)(cost / 0x1p64)};
    return ageing->now - second < LIVE_SECONDS;
}

void live_age(struct live *live)
{
    const GPtrArray *profiles = live->session->profiles;
    const uint64_t first = live->session->recording->first_time, now = now_in_ns();
    struct ageing ageing = {live->newest, first ? (now - MIN(now, first)) / NS_PER_SECOND : 0};
    for (guint i = 0; ageing.now > ageing.before && i < profiles->len; i++) {
        const struct profile *profile = profiles->pdata[i];
        FOR_EACH_JOINED (each, profile)
            cells_sift(each->cells, age_cell, &ageing);
    }
    live->newest = MAX(ageing.now, ageing.before);
}

void live_refresh(struct live *live, unsigned rows)
{
    const GPtrArray *profiles = live->session->profiles;
    live_release(live);
    session_total(live->session);
    const struct profile *profile = profiles->pdata[0];
    for (guint i = 1; i < profiles->len; i++) {
        const struct profile *other = profiles->pdata[i];
        profile = other->total.sums.samples > profile->total.sums.samples ? other : profile;
    }
    live->input = view_input_of(live->session, profile);
    const bool sortable = live->sort.measure && column_possible(live->sort, profile);
    struct ranking_request request = {.sort = sortable ? live->sort : column_named("share"),
                                      .top = MAX(rows, 1)};
    keys_add(&request.keys, live->groupings[live->grouping], NULL);
    live->columns = report_columns(live->input.filter, profile, &request);
    live->ranking = ranking_create(live->input.catalog, profile, &request);
    live->kernel_share = 0;
    FOR_EACH_CELL (cell, profile->cells) {
        live->kernel_share += !cell->hidden && cell->site.image->kernel
                                  ? sums_share(&cell->tally.sums, &profile->total.sums)
                                  : 0;
    }
    const struct recording *recording = live->input.recording;
    const uint64_t since = live->forgets ? live->counted_time : recording->first_time,
                   now = live->forgets ? now_in_ns() : recording->last_time;
    if (!live->forgets || now - since > NS_PER_SECOND / 2) {
        live->rate = since && now > since
                         ? (double)(recording->samples -
                                    (live->forgets ? live->counted : profile_loads_read(profile))) /
                               (double)(now - since) * 1e9
                         : NAN;
        live->counted = recording->samples;
        live->counted_time = now;
    }
}

static bool is_in_row(const struct ranking *ranking, const struct row *row, const struct cell *cell)
{
    const struct keys *keys = &ranking->request.keys;
    struct resolver *resolver = ranking->catalog->resolver;
    bool same = !cell->hidden &&
                (!keys_in_function(keys) || resolver_function(resolver, cell->site) ==
                                                resolver_function(resolver, row->cell->site));
    for (unsigned k = 0; same && k < keys->count; k++) {
        const struct key_value value =
            key_of_cell(keys->list[k], ranking->catalog, ranking->profile, cell);
        same = value.first == row->values[k].first && value.second == row->values[k].second;
    }
    return same;
}

struct bins live_history(const struct live *live, const struct row *row, unsigned most)
{
    const struct profile *profile = live->ranking->profile;
    const struct recording *recording = live->input.recording;
    const uint64_t seconds =
        live->forgets ? LIVE_SECONDS
                      : (recording->last_time - recording->first_time) / NS_PER_SECOND + 1;
    struct bins bins = {.width = 1, .count = (unsigned)MIN(seconds, MIN(most, BINS_MAX))};
    while (bins.width * bins.count < seconds)
        bins.width *= 2;
    FOR_EACH_CELL (cell, profile->cells) {
        const uint64_t second = second_of_cell(profile->cells, cell),
                       bin = (live->forgets ? live->newest - MIN(second, live->newest) : second) /
                             bins.width;
        if (bin < bins.count && is_in_row(live->ranking, row, cell))
            bins.values[bin] += cell->tally.sums.samples;
    }
    return bins;
}
