#include "views/report/gains.h"

#include "aggregate/replays.h"
#include "views/sharing/sharing.h"

#include <math.h>

// Finding an instruction's access pattern is slow, so only those with this share of the time get
// one.
#define PATTERN_SHARE_MIN 0.004

// There is no estimate if the time that was not judged is over this many times the time that was,
// and over this share of all.
#define UNJUDGED_MAX 4
#define UNJUDGED_SHARE_MAX 0.25

// The part of the time that each reason to wait belongs to.
static const enum time_part parts_of_waits[REPLAY_LAST_WAIT + 1] = {
    [REPLAY_MISS_WAIT] = PART_CACHE_MISSES,        [REPLAY_WALK_WAIT] = PART_PAGE_WALKS,
    [REPLAY_CONFLICT_WAIT] = PART_CACHE_MISSES,    [REPLAY_FORWARDING_WAIT] = PART_STORE_FORWARDING,
    [REPLAY_FALSE_SHARING_WAIT] = PART_CONTENTION, [REPLAY_TRUE_SHARING_WAIT] = PART_CONTENTION,
};

// What becomes of the time at one site, in ns.
struct site_time {
    double at_site;           // Of all its cells, hidden ones too.
    double parts[PART_COUNT]; // They may add up to more, since page faults take time elsewhere.
    bool is_judged;
};

void gains_prepare(struct session_request *request)
{
    collections_add(&request->collections, &access_pattern_collector, NULL);
    collections_add(&request->collections, &replays_collector, NULL);
    collections_add(&request->collections, &page_faults_collector, NULL);
}

struct fault_time gains_faults(const struct gains *gains, struct site site)
{
    const uint32_t index =
        intern_table_find(gains->faults, (uint64_t[]){(uintptr_t)site.image, site.offset});
    return index == INTERN_NONE
               ? (struct fault_time){0}
               : *(const struct fault_time *)intern_table_value(gains->faults, index);
}

static double time_of(const struct cell *cell)
{
    return (double)cell->tally.sums.cost + (double)cell->tally.sums.cpu_time;
}

// A gain is never stored as 0, which stands for none.
static void set_gain(struct sums *sums, double gain)
{
    sums->gain = (uint64_t)fmax(fmin(gain, 1) * GAIN_SCALE, 1);
}

static void judge_site(const struct gains *gains, struct site site, struct site_time *time)
{
    const struct fault_time faults = gains_faults(gains, site);
    const double own = fmax(time->at_site - (double)faults.served, 0);
    const struct replay *replay = replays_at(gains->replays, site);
    time->parts[PART_PAGE_FAULTS] = (double)faults.caused;
    time->is_judged = replay;
    if (!replay) {
        time->parts[PART_NOT_JUDGED] = own;
        return;
    }
    const struct access_pattern pattern = own >= PATTERN_SHARE_MIN * gains->split.cpu_time
                                              ? access_pattern_of(gains->patterns, site)
                                              : (struct access_pattern){0};
    const struct verdict verdict = verdict_of_replay(replay, &pattern, gains->peak_gb_per_s);
    const double wait = replay_wait(replay);
    if (verdict.gb_per_s > 0 || wait == 0) {
        time->parts[PART_CACHE_MISSES] = own * verdict.saved;
        return;
    }
    for (size_t i = REPLAY_FIRST_WAIT; i <= REPLAY_LAST_WAIT; i++)
        time->parts[parts_of_waits[i]] += own * verdict.saved * (double)replay->sums[i] / wait;
}

// Time that has no instruction is mostly that of a mispredicted return or jump.
static bool is_at_site(const struct cell *cell)
{
    return cell->precision != PRECISION_FUNCTION;
}

// The cells of a site stand together, and share its gain by their time. Returns the next site's
// first cell.
static struct cell *add_site(struct gains *gains, struct cell *first, const struct cell *end,
                             struct site_time *time)
{
    struct cell *last = first;
    for (; last < end && site_equal(last->site, first->site); last++)
        time->at_site += is_at_site(last) ? time_of(last) : 0;
    if (time->at_site == 0)
        return last;
    judge_site(gains, first->site, time);
    for (struct cell *cell = first; cell < last; cell++) {
        const double share = is_at_site(cell) && !cell->hidden
                                 ? time_of(cell) / time->at_site / gains->split.cpu_time
                                 : 0;
        double gain = 0;
        for (enum time_part part = 0; part < PART_COUNT; part++) {
            gains->split.parts[part] += share * time->parts[part];
            gain += part == PART_NOT_JUDGED ? 0 : share * time->parts[part];
        }
        if (share > 0 && time->is_judged)
            set_gain(&cell->tally.sums, gain);
    }
    return last;
}

static double time_in_faults(const struct intern_table *faults)
{
    uint64_t time = 0;
    for (uint32_t i = 0; i < faults->count; i++)
        time += ((const struct fault_time *)intern_table_value(faults, i))->caused;
    return (double)time;
}

static void split_sampled_time(struct gains *gains, const struct profile *profile)
{
    struct time_split *split = &gains->split;
    *split = (struct time_split){BASIS_REPLAYS, (double)profile->sampled_time};
    const struct cell *end = cells_at(profile->cells, cells_count(profile->cells));
    double most_walks = 0, judged = 0;
    for (struct cell *cell = cells_at(profile->cells, 0); cell < end;) {
        const struct site site = cell->site;
        struct site_time time = {0};
        cell = add_site(gains, cell, end, &time);
        gains->most_walks = time.parts[PART_PAGE_WALKS] > most_walks ? site : gains->most_walks;
        judged += time.is_judged ? time.at_site / split->cpu_time : 0;
        most_walks = fmax(most_walks, time.parts[PART_PAGE_WALKS]);
    }
    if (gains->peak_gb_per_s == 0 ||
        split->parts[PART_NOT_JUDGED] > fmax(UNJUDGED_MAX * judged, UNJUDGED_SHARE_MAX))
        split->basis = BASIS_TIMER;
    // An instruction may fault and have no sample of its own.
    if (!profile->hidden)
        split->parts[PART_PAGE_FAULTS] = time_in_faults(gains->faults) / split->cpu_time;
    if (!gains->faults->count &&
        (split->basis == BASIS_TIMER || profile_event(profile)->attr.exclude_kernel))
        split->parts[PART_PAGE_FAULTS] = NAN;
    for (enum time_part part = 0; split->basis == BASIS_TIMER && part < PART_NOT_JUDGED; part++) {
        if (part == PART_PAGE_FAULTS)
            continue;
        split->parts[PART_NOT_JUDGED] += split->parts[part];
        split->parts[part] = NAN;
    }
    // An access may be charged for holding up other work, so the parts may add up to too much.
    double sum = 0;
    for (enum time_part part = 0; part < PART_COUNT; part++)
        sum += fmax(split->parts[part], 0);
    for (enum time_part part = 0; part < PART_COUNT; part++)
        split->parts[part] /= fmax(sum, 1);
}

// The CPU time of all recordings, in ns and in the unit of the profile's latencies. False unless
// the samples stand for all operations of that time.
static bool find_cpu_time(const struct session *session, const struct profile *profile, double *ns,
                          double *in_unit)
{
    const struct traits *traits = &profile->traits;
    *ns = *in_unit = 0;
    for (guint i = 0; i < session->inputs->len; i++) {
        const struct recording *recording =
            g_array_index(session->inputs, struct session_input, i).recording;
        const double time =
            recording_cpu_time(recording) ? (double)recording_cpu_time(recording) : NAN;
        *ns += time;
        *in_unit += traits_are_converted(traits)
                        ? time
                        : time * recording_average(recording, AVERAGE_CLOCK_GHZ,
                                                   profile_event(profile)->attr.type);
    }
    return *in_unit > 0 && traits->can_have & HAS_EXPOSED && traits->counts_all_operations &&
           profile->outcomes[OUTCOME_FILTERED] == profile->hidden && session->profiles->len == 1;
}

// How long its accesses stalled the CPU, with each sample counted for its period.
static double weighted_exposed(const struct sums *sums)
{
    return sums->cost ? (double)sums->exposed / EXPOSED_SCALE / (double)sums->cost *
                            wide_value(sums->weighted_cost)
                      : 0;
}

// Returns the gain of one unit of stall time.
static double give_gains_by_latency(const struct profile *profile, double cpu_time, double *total)
{
    double stalls = 0;
    FOR_EACH_CELL (cell, profile->cells)
        stalls += weighted_exposed(&cell->tally.sums);
    // Page walks overlap too, so the stalls may add up to more than all the time.
    const double scale = 1 / fmax(cpu_time, stalls);
    *total = 0;
    FOR_EACH_CELL (cell, profile->cells) {
        set_gain(&cell->tally.sums, scale * weighted_exposed(&cell->tally.sums));
        *total += cell->hidden ? 0 : scale * weighted_exposed(&cell->tally.sums);
    }
    return scale;
}

static void split_latencies(struct time_split *split, const struct session *session,
                            const struct profile *profile, const GArray *contended)
{
    double ns, cpu_time, total = 1, scale = 1 / wide_value(profile->total.sums.weighted_cost);
    if (find_cpu_time(session, profile, &ns, &cpu_time)) {
        split->basis = BASIS_LATENCIES;
        split->cpu_time = ns;
        scale = give_gains_by_latency(profile, cpu_time, &total);
    } else {
        split->basis = BASIS_COST;
    }
    double *parts = split->parts, shared = 0;
    if (profile->traits.can_have & HAS_METRIC(METRIC_TLB_REFILL))
        parts[PART_PAGE_WALKS] =
            fmin(scale * wide_value(profile->total.metrics[METRIC_TLB_REFILL].weighted_sum), total);
    const double rest = total - fmax(parts[PART_PAGE_WALKS], 0);
    for (guint i = 0; contended && i < contended->len; i++)
        shared += g_array_index(contended, struct contended_line, i).share;
    parts[PART_CONTENTION] = contended ? fmin(shared * total, rest) : NAN;
    parts[PART_CACHE_MISSES] = rest - fmax(parts[PART_CONTENTION], 0);
}

// The total has the faults of instructions that have no cell too.
static void add_up_gains(const struct time_split *split, struct profile *profile)
{
    double total = 0;
    for (enum time_part part = 0; part < PART_NOT_JUDGED; part++)
        total += fmax(split->parts[part], 0);
    set_gain(&profile->total.sums, total);
    FOR_EACH_CELL (cell, profile->cells)
        profile->levels[cell->level].sums.gain += cell->hidden ? 0 : cell->tally.sums.gain;
    profile->traits.can_have |= HAS_GAIN;
}

struct gains *gains_create(const struct session *session, struct profile *profile,
                           const GArray *contended)
{
    const struct replays_header machine =
        replays_header_of(recording_attachment(session->recording, ATTACHMENT_REPLAYS));
    struct gains *gains = g_new(struct gains, 1);
    *gains = (struct gains){
        .split = {BASIS_NONE, NAN, {NAN, NAN, NAN, NAN, NAN, NAN}},
        .peak_gb_per_s = machine.peak_mb_per_s / 1000.0,
        .huge_page_saving = MIN(machine.huge_page_saving, 100) / 100.0,
        .replays = replays_by_site(collections_result(&profile->collections, &replays_collector)),
        .faults = collections_result(&profile->collections, &page_faults_collector),
        .patterns = collections_result(&session->collections, &access_pattern_collector),
    };
    if (profile->traits.infers_access && profile->sampled_time)
        split_sampled_time(gains, profile);
    else if (profile->traits.samples_operations && profile->total.sums.cost)
        split_latencies(&gains->split, session, profile, contended);
    if (gains->split.basis == BASIS_REPLAYS || gains->split.basis == BASIS_LATENCIES)
        add_up_gains(&gains->split, profile);
    return gains;
}

void gains_destroy(struct gains *gains)
{
    intern_table_destroy(gains->replays);
    g_free(gains);
}

static struct site site_of_entry(const struct intern_table *table, uint32_t index)
{
    return site_of_key(intern_table_get(table, index));
}

void gains_ask(const struct session *session, const struct profile *profile)
{
    struct resolver *resolver = session->catalog.resolver;
    const struct intern_table *faults =
        collections_result(&profile->collections, &page_faults_collector);
    for (uint32_t i = 0; i < faults->count; i++)
        resolver_note(resolver, (struct lookup){LOOKUP_SITE, site_of_entry(faults, i)});
    g_autoptr(intern_table_t) replays =
        replays_by_site(collections_result(&profile->collections, &replays_collector));
    for (uint32_t i = 0; i < replays->count; i++) {
        const struct replay *replay = intern_table_value(replays, i);
        const struct site culprit =
            replay_voted_site(replay, REPLAY_CULPRIT, site_of_entry(replays, i));
        resolver_note(resolver, (struct lookup){LOOKUP_SITE, culprit});
        resolver_note(resolver, (struct lookup){LOOKUP_SITE,
                                                replay_voted_site(replay, REPLAY_SOURCE, culprit)});
    }
}
