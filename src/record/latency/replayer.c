#include "record/latency/replayer.h"

#include "base/intern_table.h"
#include "base/order.h"
#include "perfdata/replay.h"
#include "record/latency/branch_predictor.h"
#include "record/latency/cpu_model.h"
#include "record/latency/line_latency.h"
#include "record/latency/shared_lines.h"

#include <stdlib.h>
#include <string.h>

#define INSTRUCTIONS_MAX 50000
#define INSTRUCTIONS_KEPT (INSTRUCTIONS_MAX / 4 * 3) // When there are more than that.
#define SAMPLED_BITS 23
#define TIMED_MIN 100 // A burst that has timed fewer instructions tells too little.

#define CHAIN_LINKS_MAX 16    // How often a loop may have been unrolled.
#define REFETCHED 6           // The instructions after a misprediction at which its time may show.
#define FORWARDING_REACH 48   // An older store has reached the cache, and blocks no load.
#define CONFLICT_LINES_MIN 20 // In one set, which holds 8 to 12.
#define CONFLICT_SET_BITS_MAX 3
#define SET_BITS 0xfc0       // Those of an address that choose a set of L1.
#define HELD_INSTRUCTIONS 64 // That a CPU runs before it gives up a line which another asks for.
#define RECENT_LINES 16      // A line is near another if it is among the last this many, and
#define NEARBY_LINES 32      // at most this many lines away.
#define REGION_BITS 20       // Lines in one region of this size are taken to be of one array.
#define REGIONS 61           // A prime, since arrays often lie a power of two apart.

// What is kept of a sampled instruction.
struct instruction_record {
    struct replay replay;
    struct latency_means means;
};

// An instruction of the present burst.
struct burst_site {
    struct replay replay;
    uint32_t record; // An index in `records`, or INTERN_NONE.
    uint32_t first_address, address;
    int32_t step;
    uint32_t new_lines, varying; // The second has the bits in which its addresses differ.
    bool is_seen;
    bool steers;      // A mispredicted branch depends on what it fetched.
    bool is_drifting; // Its samples may be due to another instruction's wait.
};

// What an instruction's address or result was computed from.
struct origin {
    uint16_t scattered, earlier; // The latest two loads whose addresses follow no stride, or 0.
    bool is_streamed;            // Some load that follows one.
};

struct replayer {
    struct machine_speed speed;
    struct intern_table *records;            // Of struct instruction_record, by replay_key().
    struct instruction_record unsampled;     // Stands for all other instructions.
    uint8_t sampled[1 << SAMPLED_BITS >> 3]; // A bit for the hash of each sampled address.
    struct line_latency latency;
    struct branch_predictor *predictor;
    struct shared_lines *shared;

    // Of the present burst.
    uint32_t space;
    unsigned first_timed; // A node.
    struct dataflow flow;
    struct intern_table *sites; // Of struct burst_site, by ip.
    uint16_t site_of[PATH_MAX_LENGTH + 1];
    struct origin results[PATH_MAX_LENGTH + 1], addresses[PATH_MAX_LENGTH + 1];
    struct line_wait waits[PATH_MAX_LENGTH + 1];
    struct line_sharing sharing[PATH_MAX_LENGTH];
    uint16_t fetchers[PATH_MAX_LENGTH]; // By line: the latest access that had to fetch it.
    struct model_time retired[PATH_MAX_LENGTH + 1];
};

struct replayer *replayer_create(uint32_t miss_threshold, struct machine_speed speed)
{
    struct replayer *replayer = g_new0(struct replayer, 1);
    replayer->speed = speed;
    replayer->records = intern_table_create_with_values(1, sizeof(struct instruction_record));
    replayer->latency.miss_threshold = miss_threshold;
    replayer->latency.l2_lines = speed.l2_size / LINE_BYTES;
    replayer->predictor = branch_predictor_create();
    replayer->shared = shared_lines_create();
    replayer->sites = intern_table_create_with_values(1, sizeof(struct burst_site));
    return replayer;
}

void replayer_destroy(struct replayer *replayer)
{
    intern_table_destroy(replayer->records);
    intern_table_destroy(replayer->sites);
    g_free(replayer->predictor);
    g_free(replayer->shared);
    g_free(replayer);
}

static size_t sampled_bit(uint64_t key)
{
    return (size_t)(key * HASH_MULTIPLIER >> (64 - SAMPLED_BITS));
}

void replayer_see_tick(struct replayer *replayer, const struct raw_sample *tick)
{
    const size_t bit = sampled_bit(replay_key(tick->pid, tick->ip));
    replayer->sampled[bit / 8] |= (uint8_t)(1U << bit % 8);
}

static uint64_t key_of(const struct replayer *replayer, unsigned node)
{
    return (uint64_t)replayer->space << 32 | replayer->flow.nodes[node].entry->ip;
}

// A sample of an instruction lands on the step that follows it, or on the one after that if the
// first is a branch that is fused with it. A repeated string instruction follows itself.
static bool was_sampled(const struct replayer *replayer, unsigned index)
{
    const struct dataflow *flow = &replayer->flow;
    const bool fuses = index < flow->count && flow->nodes[index + 1].step->operation == DO_BRANCH;
    for (unsigned i = index + 1; i <= MIN(index + 1 + fuses, flow->count); i++) {
        const size_t bit = sampled_bit(key_of(replayer, i));
        if (replayer->sampled[bit / 8] >> bit % 8 & 1)
            return true;
    }
    return false;
}

static struct burst_site *site_at(const struct replayer *replayer, unsigned node)
{
    return intern_table_value(replayer->sites, replayer->site_of[node]);
}

static struct burst_site *find_site(struct replayer *replayer, unsigned index)
{
    const uint64_t key = key_of(replayer, index);
    replayer->site_of[index] = (uint16_t)intern_table_add(replayer->sites, &key);
    struct burst_site *site = site_at(replayer, index);
    if (!site->is_seen) {
        const uint32_t address = replayer->flow.nodes[index].entry->address;
        *site = (struct burst_site){{key}, INTERN_NONE, address, address, .is_seen = true};
        if (was_sampled(replayer, index))
            site->record = intern_table_add(replayer->records, &key);
    }
    return site;
}

static struct origin join_origins(struct origin a, struct origin b)
{
    const uint16_t second = a.scattered == b.scattered ? 0 : MIN(a.scattered, b.scattered);
    return (struct origin){MAX(a.scattered, b.scattered), MAX(second, MAX(a.earlier, b.earlier)),
                           a.is_streamed || b.is_streamed};
}

// Follows the instruction's addresses, and gives a new line its latency. Returns the origin of
// what it loads.
static struct origin follow_access(struct replayer *replayer, uint16_t index)
{
    const struct node *node = &replayer->flow.nodes[index];
    struct burst_site *site = find_site(replayer, index);
    const int32_t step = (int32_t)(node->entry->address - site->address);
    const bool is_regular = step == site->step;
    site->step = step;
    site->address = node->entry->address;
    site->varying |= site->address ^ site->first_address;
    if (is_regular && step && index >= replayer->first_timed) {
        site->replay.sums[REPLAY_STRIDED]++;
        majority_add(&site->replay.votes[REPLAY_STRIDE],
                     (struct majority){ABS(MAX(step, -INT32_MAX)), 1});
    }
    replayer->waits[index] = (struct line_wait){0};
    const struct touched_line *line = &replayer->flow.lines[node->line];
    if (line->first == index) {
        struct instruction_record *record =
            site->record == INTERN_NONE ? &replayer->unsampled
                                        : intern_table_value(replayer->records, site->record);
        site->new_lines++;
        replayer->waits[index] =
            line_latency_add(&replayer->latency, &record->means, replayer->space, node->entry,
                             line->is_in_used_page);
    }
    if (!node->loads)
        return (struct origin){0};
    const struct origin address = replayer->addresses[index];
    return join_origins(replayer->results[node->store],
                        is_regular && !address.scattered
                            ? (struct origin){.is_streamed = step || address.is_streamed}
                            : (struct origin){index});
}

static bool waits_for_line(const struct replayer *replayer, unsigned node)
{
    return replayer->waits[node].data_ns + replayer->waits[node].walk_ns > 0;
}

// The access that fetched the line of this one. In a node of a list, it may be that of any member.
static unsigned first_to_touch(const struct replayer *replayer, unsigned node)
{
    return replayer->flow.lines[replayer->flow.nodes[node].line].first;
}

static void follow_dataflow(struct replayer *replayer)
{
    for (uint16_t index = 1; index <= replayer->flow.count; index++) {
        const struct node *node = &replayer->flow.nodes[index];
        struct origin result = replayer->addresses[index] = join_origins(
            replayer->results[node->address_inputs[0]], replayer->results[node->address_inputs[1]]);
        if (node_has_access(node))
            result = follow_access(replayer, index);
        for (size_t i = 0; i < G_N_ELEMENTS(node->inputs); i++)
            result = join_origins(result, replayer->results[node->inputs[i]]);
        replayer->results[index] = result;
        if (node->is_mispredicted && result.scattered)
            site_at(replayer, first_to_touch(replayer, result.scattered))->steers = true;
    }
}

// Whether the line of that load, if there is one, had to be fetched by this instruction.
static bool was_fetched_by(const struct replayer *replayer, unsigned load,
                           const struct burst_site *site)
{
    const unsigned fetcher = load ? first_to_touch(replayer, load) : 0;
    return fetcher && waits_for_line(replayer, fetcher) && site_at(replayer, fetcher) == site;
}

// Counts a miss's wait under where its address came from.
static void add_origin(const struct replayer *replayer, unsigned index, uint32_t wait_ps)
{
    struct burst_site *site = site_at(replayer, index);
    const struct origin origin = replayer->addresses[index];
    struct origin link = origin;
    unsigned source = 0;
    for (unsigned links = 0; link.scattered && links < CHAIN_LINKS_MAX; links++) {
        if (was_fetched_by(replayer, link.scattered, site) ||
            was_fetched_by(replayer, link.earlier, site)) {
            site->replay.sums[REPLAY_CHAINED_WAIT] += wait_ps;
            return;
        }
        const unsigned fetcher = first_to_touch(replayer, link.scattered);
        source = source ?: replayer->waits[fetcher].is_miss ? fetcher : 0;
        link = replayer->addresses[link.scattered];
    }
    if (source) {
        const struct node *nodes = replayer->flow.nodes;
        site->replay.sums[REPLAY_INDIRECT_WAIT] += wait_ps;
        majority_add(
            &site->replay.votes[REPLAY_SOURCE],
            (struct majority){(int32_t)(nodes[source].entry->ip - nodes[index].entry->ip), 1});
    }
    // The address of a binary search is plain arithmetic too, but a branch chooses it.
    if (!origin.scattered && (origin.is_streamed || !site->steers))
        site->replay.sums[REPLAY_EARLY_WAIT] += wait_ps;
}

static bool has_conflicts(const struct burst_site *site)
{
    const int set_bits = __builtin_popcount(site->varying & SET_BITS);
    return set_bits <= CONFLICT_SET_BITS_MAX && site->new_lines >> set_bits >= CONFLICT_LINES_MIN;
}

// Whether the other CPU has taken the access's line since this one fetched it.
static bool has_lost_line(const struct replayer *replayer, unsigned index)
{
    const struct node *node = &replayer->flow.nodes[index];
    const unsigned interval = replayer->sharing[node->line].interval;
    return interval && index - replayer->fetchers[node->line] >=
                           MAX(interval, node->step->is_locked ? 1 : HELD_INSTRUCTIONS);
}

// Gives a timed access its wait, and counts that under its reason.
static void plan_wait(struct replayer *replayer, uint16_t index)
{
    struct node *node = &replayer->flow.nodes[index];
    struct burst_site *site = site_at(replayer, index);
    uint64_t *sums = site->replay.sums;
    const struct line_wait wait = replayer->waits[index];
    const uint32_t cycle = replayer->speed.cycle_ps, walk_ps = (uint32_t)(1000 * wait.walk_ns);
    uint32_t data_ps = (uint32_t)(1000 * wait.data_ns);
    const struct line_sharing sharing = replayer->sharing[node->line];
    node->awaits = replayer->fetchers[node->line];
    node->conflicts = !wait.is_miss && has_conflicts(site);
    node->is_blocked &= index - node->store < FORWARDING_REACH;
    site->is_drifting |= sharing.interval || !node->loads || node->step->is_locked;
    if (has_lost_line(replayer, index)) {
        // Another core's cache is about half as far away as DRAM.
        data_ps = 1000 * replayer->latency.miss_threshold;
        sums[sharing.is_true ? REPLAY_TRUE_SHARING_WAIT : REPLAY_FALSE_SHARING_WAIT] += data_ps;
    } else if (node->conflicts) {
        data_ps = MAX(data_ps, CONFLICT_CYCLES * cycle);
        sums[REPLAY_CONFLICT_WAIT] += data_ps;
    } else if (data_ps + walk_ps) {
        sums[REPLAY_MISS_WAIT] += data_ps;
        sums[REPLAY_MISSES] += wait.is_miss;
        sums[REPLAY_MISS_LATENCY] += wait.is_miss ? data_ps : 0;
        add_origin(replayer, index, data_ps + walk_ps);
    }
    sums[REPLAY_WALK_WAIT] += walk_ps;
    sums[REPLAY_FORWARDING_WAIT] += node->is_blocked ? FORWARDING_CYCLES * cycle : 0;
    sums[REPLAY_ACCESSES]++;
    sums[REPLAY_STORES] += node->stores;
    node->walk_ps = walk_ps;
    node->data_ps = data_ps;
    if (data_ps + walk_ps)
        replayer->fetchers[node->line] = index;
}

static void plan_waits(struct replayer *replayer)
{
    struct dataflow *flow = &replayer->flow;
    memset(replayer->fetchers, 0, flow->line_count * sizeof *replayer->fetchers);
    for (uint16_t index = 1, mispredicted = 0; index <= flow->count; index++) {
        struct node *node = &flow->nodes[index];
        if (index < replayer->first_timed) {
            node->is_blocked = false;
        } else if (node_has_access(node)) {
            plan_wait(replayer, index);
            site_at(replayer, index)->replay.sums[REPLAY_MISPREDICTED] +=
                mispredicted && index - mispredicted <= REFETCHED;
        }
        mispredicted = node->is_mispredicted ? index : mispredicted;
    }
}

static struct model_time time_between(const struct replayer *replayer, unsigned first,
                                      unsigned last)
{
    const struct model_time *retired = replayer->retired;
    return (struct model_time){retired[last].slow - retired[first - 1].slow,
                               retired[last].fast - retired[first - 1].fast};
}

// The timer charges an access for all the time that it holds up retirement. Other work goes on
// meanwhile, and would take time of its own if the access were fast. So the burst saves less than
// those times add up to, and each access gets its part of what it does save.
static void share_out_saving(const struct replayer *replayer, struct model_time length)
{
    const struct dataflow *flow = &replayer->flow;
    double excess = 0;
    for (unsigned index = replayer->first_timed; index <= flow->count; index++) {
        if (!node_has_access(&flow->nodes[index]))
            continue;
        const struct model_time stall = time_between(replayer, index, index);
        uint64_t *sums = site_at(replayer, index)->replay.sums;
        sums[REPLAY_STALL] += (uint32_t)stall.slow;
        sums[REPLAY_SAVED] += (uint32_t)MAX(stall.slow - stall.fast, 0);
        excess += MAX(stall.slow - stall.fast, 0);
    }
    const double scale = (double)REPLAY_BURST_TIME / length.slow,
                 saved = CLAMP((length.slow - length.fast) / MAX(excess, 1), 0, 1);
    for (uint32_t i = 0; i < replayer->sites->count; i++) {
        uint64_t *sums = ((struct burst_site *)intern_table_value(replayer->sites, i))->replay.sums;
        sums[REPLAY_STALL] = (uint64_t)((double)sums[REPLAY_STALL] * scale);
        sums[REPLAY_SAVED] = (uint64_t)((double)sums[REPLAY_SAVED] * scale * saved);
        sums[REPLAY_BURSTS] = sums[REPLAY_ACCESSES] > 0;
        sums[REPLAY_SLOW_TIME] = (uint32_t)length.slow;
        sums[REPLAY_FAST_TIME] = (uint32_t)length.fast;
    }
}

static bool follows_nearby_line(const struct replayer *replayer, unsigned index)
{
    const struct touched_line *lines = replayer->flow.lines, *line = &lines[index];
    for (const struct touched_line *each = line - MIN(index, RECENT_LINES); each < line; each++) {
        if (each->number - line->number + NEARBY_LINES <= 2 * NEARBY_LINES &&
            replayer->site_of[each->first] != replayer->site_of[line->first])
            return true;
    }
    return false;
}

static void count_lines(const struct replayer *replayer)
{
    const struct dataflow *flow = &replayer->flow;
    uint32_t lines[REGIONS] = {0}, bytes[REGIONS] = {0}, all = 0;
    for (unsigned i = 0; i < flow->line_count; i++) {
        const struct touched_line *line = &flow->lines[i];
        if (line->first < replayer->first_timed)
            continue;
        const size_t region = (line->number * LINE_BYTES >> REGION_BITS) % REGIONS;
        uint64_t *sums = site_at(replayer, line->first)->replay.sums;
        sums[REPLAY_NEW_LINES]++;
        sums[REPLAY_NEARBY_LINES] += follows_nearby_line(replayer, i);
        all++;
        lines[region]++;
        bytes[region] += (uint32_t)__builtin_popcountll(line->used);
    }
    for (uint32_t i = 0; i < replayer->sites->count; i++) {
        struct burst_site *site = intern_table_value(replayer->sites, i);
        const size_t region = (site->address >> REGION_BITS) % REGIONS;
        site->replay.sums[REPLAY_ALL_LINES] = all;
        site->replay.sums[REPLAY_OWN_LINES] = lines[region];
        site->replay.sums[REPLAY_BYTES_USED] = bytes[region];
    }
}

// A store retires before its line arrives. The time shows later, at whichever store finds the
// store buffer full, or at an atomic instruction. A shared line is as hard to pin down. So all such
// instructions of the burst get one stall and one saving, and those that wait little themselves
// point to the one that waits most.
static void pool_drifting_time(const struct replayer *replayer)
{
    const struct burst_site *culprit = NULL;
    uint64_t stall = 0, saved = 0, count = 0;
    for (uint32_t i = 0; i < replayer->sites->count; i++) {
        const struct burst_site *site = intern_table_value(replayer->sites, i);
        if (!site->is_drifting)
            continue;
        stall += site->replay.sums[REPLAY_STALL];
        saved += site->replay.sums[REPLAY_SAVED];
        count++;
        if (!culprit || replay_wait(&site->replay) > replay_wait(&culprit->replay))
            culprit = site;
    }
    if (!culprit)
        return;
    const struct replay worst = culprit->replay;
    for (uint32_t i = 0; i < replayer->sites->count; i++) {
        struct burst_site *site = intern_table_value(replayer->sites, i);
        const uint64_t key = site->replay.key;
        if (!site->is_drifting)
            continue;
        if (2 * saved > stall && 4 * replay_wait(&site->replay) < replay_wait(&worst))
            site->replay = worst;
        site->replay.votes[REPLAY_CULPRIT] =
            (struct majority){(int32_t)(site->replay.key - key), 1};
        site->replay.sums[REPLAY_STALL] = stall / count;
        site->replay.sums[REPLAY_SAVED] = saved / count;
    }
}

// Drops the instructions that ran in the fewest bursts, if the table is full.
static void make_room(struct replayer *replayer)
{
    if (replayer->records->count <= INSTRUCTIONS_MAX)
        return;
    for (uint64_t bursts_min = 2; replayer->records->count > INSTRUCTIONS_KEPT; bursts_min *= 2) {
        g_autoptr(intern_table_t) all = replayer->records;
        replayer->records = intern_table_create_with_values(1, sizeof(struct instruction_record));
        for (uint32_t i = 0; i < all->count; i++) {
            const struct instruction_record *record = intern_table_value(all, i);
            if (record->replay.sums[REPLAY_BURSTS] >= bursts_min)
                *(struct instruction_record *)intern_table_at(replayer->records,
                                                              intern_table_get(all, i)) = *record;
        }
    }
}

static unsigned find_first_timed(const struct dataflow *flow)
{
    unsigned index = 1;
    while (index <= MIN(flow->count, UNTIMED_INSTRUCTIONS) &&
           flow->nodes[index].entry->timing == NOT_TIMED)
        index++;
    return index;
}

void replayer_add_burst(struct replayer *replayer, const struct raw_sample *tick,
                        const struct burst *burst, const struct step *steps)
{
    struct dataflow *flow = &replayer->flow;
    if (burst->instructions < UNTIMED_INSTRUCTIONS + TIMED_MIN)
        return;
    dataflow_build(flow, burst, steps);
    replayer->space = (uint32_t)(replay_key(tick->pid, tick->ip) >> 32);
    replayer->first_timed = find_first_timed(flow);
    if (replayer->first_timed > flow->count)
        return;
    make_room(replayer);
    intern_table_rewind(replayer->sites);
    branch_predictor_run(replayer->predictor, flow);
    shared_lines_add(replayer->shared, tick, replayer->space, flow, replayer->sharing);
    follow_dataflow(replayer);
    plan_waits(replayer);
    cpu_model_run(flow, replayer->speed.cycle_ps, replayer->retired);
    share_out_saving(replayer, time_between(replayer, replayer->first_timed, flow->count));
    count_lines(replayer);
    pool_drifting_time(replayer);
    for (uint32_t i = 0; i < replayer->sites->count; i++) {
        const struct burst_site *site = intern_table_value(replayer->sites, i);
        if (site->record != INTERN_NONE && site->replay.sums[REPLAY_BURSTS])
            replay_add(intern_table_value(replayer->records, site->record), &site->replay);
    }
}

GBytes *replayer_finish(const struct replayer *replayer)
{
    const struct replays_header header = {sizeof(struct replay), replayer->speed.peak_mb_per_s,
                                          replayer->speed.huge_page_saving};
    GByteArray *bytes =
        g_byte_array_append(g_byte_array_new(), (const void *)&header, sizeof header);
    for (uint32_t i = 0; i < replayer->records->count; i++) {
        struct replay replay =
            ((const struct instruction_record *)intern_table_value(replayer->records, i))->replay;
        replay.key = *intern_table_get(replayer->records, i);
        if (replay.sums[REPLAY_BURSTS])
            g_byte_array_append(bytes, (const void *)&replay, sizeof replay);
    }
    // A replay begins with its key.
    qsort(bytes->data + sizeof header, (bytes->len - sizeof header) / sizeof(struct replay),
          sizeof(struct replay), order_u64);
    return g_byte_array_free_to_bytes(bytes);
}
