#include "record/latency/window.h"

#include "base/order.h"
#include "base/proc_files.h"

#include <stdlib.h>
#include <string.h>

#define SETTLED_NS 1000000    // Hits this long after the first are used, even among HITS_SKIPPED.
#define READ_NS_MAX 3000      // A slower read was interrupted.
#define WAIT_NS_MAX 250000    // A shorter wait is for housekeeping, such as our own.
#define LONG_GAP_RATIO 8      // To the median gap between hits.
#define LONG_GAP_NS_MIN 80000 // An interrupt takes less.
#define RARE_GAPS_MAX 3
#define NODE_SIZE 128     // How far from a pointer's target the member that is read may lie.
#define STAT_CPU_FIELD 36 // After the name, counting from 0.

static char *read_thread_file(uint32_t pid, uint32_t tid, const char *name)
{
    g_autoptr(GBytes) bytes = proc_read_of_thread(pid, tid, name, 1 << 20);
    return g_strdup(bytes ? g_bytes_get_data(bytes, NULL) : "");
}

bool window_read_thread(uint32_t pid, uint32_t tid, struct thread_state *state)
{
    g_autofree char *schedstat = read_thread_file(pid, tid, "schedstat"),
                    *status = read_thread_file(pid, tid, "status"),
                    *stat = read_thread_file(pid, tid, "stat");
    g_auto(GStrv) fields = proc_stat_fields(stat);
    if (g_strv_length(fields) <= STAT_CPU_FIELD || !*status)
        return false;
    *state = (struct thread_state){
        .runs = fields[0][0] == 'R',
        .cpu = (int)g_ascii_strtoull(fields[STAT_CPU_FIELD], NULL, 10),
        .knows_waiting = proc_last_number(schedstat, ""),
        .waited = g_ascii_strtoull(strchrnul(schedstat, ' '), NULL, 10),
        .preemptions = proc_last_number(status, "\nnonvoluntary_ctxt_switches:"),
        .own_tid = proc_own_id(status, tid),
    };
    return true;
}

bool window_was_disturbed(const struct thread_state *before, const struct thread_state *after)
{
    // A thread's own sleeps belong to its work, and are no waits for a CPU.
    return after->knows_waiting ? after->waited - before->waited > WAIT_NS_MAX
                                : after->preemptions != before->preemptions;
}

// Whether the memory around the previous address holds a pointer to this address, or near it.
static bool follows_pointer(const struct probe_hit *before, const struct probe_hit *hit)
{
    for (size_t i = 0; hit->address != before->address && i < G_N_ELEMENTS(before->around); i++) {
        if (hit->address + NODE_SIZE / 2 - before->around[i] < NODE_SIZE * 3 / 2)
            return true;
    }
    return false;
}

// How many hits came before the thread moved to another CPU, or was stopped for a while. A
// hypervisor does that unseen, and it shows only as a gap. Where gaps are common, they are the
// program's own.
static unsigned count_undisturbed(const struct probe_hit *hits, unsigned count)
{
    uint64_t gaps[PROBE_HITS] = {0};
    for (unsigned i = 1; i < count; i++)
        gaps[i] = hits[i].times[0] - hits[i - 1].times[0];
    qsort(gaps, count, sizeof *gaps, order_u64);
    const uint64_t long_gap = MAX(LONG_GAP_RATIO * gaps[count / 2], LONG_GAP_NS_MIN);
    const bool are_common = count > RARE_GAPS_MAX && gaps[count - 1 - RARE_GAPS_MAX] > long_gap;
    unsigned good = 1;
    while (good < count && hits[good].cpu == hits->cpu &&
           (are_common || hits[good].times[0] - hits[good - 1].times[0] <= long_gap))
        good++;
    return good;
}

void window_add_loads(const struct probe_hit *hits, unsigned count, struct timed_load_record common,
                      GArray *loads)
{
    for (const struct probe_hit *hit = hits + 1, *end = hits + count_undisturbed(hits, count);
         hit < end; hit++) {
        const uint64_t first = hit->times[1] - hit->times[0],
                       second = hit->times[2] - hit->times[1];
        if ((hit < hits + HITS_SKIPPED && hit->times[0] - hits->times[0] < SETTLED_NS) ||
            hit->failed || MAX(first, second) > READ_NS_MAX)
            continue;
        const int64_t step = (int64_t)(hit->address - hit[-1].address);
        struct timed_load_record load = common;
        load.header = (struct perf_event_header){
            PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER | PERF_RECORD_MISC_EXACT_IP, sizeof load};
        load.ip = hit->ip;
        load.time = hit->times[0];
        load.address = hit->address;
        load.cpu = (uint32_t)hit->cpu;
        load.period = 1;
        load.raw_size = sizeof load.raw;
        load.raw.step = (int32_t)CLAMP(step, -INT32_MAX, INT32_MAX);
        load.raw.flags =
            TIMED_HAS_STEP | (follows_pointer(hit - 1, hit) ? TIMED_FOLLOWS_POINTER : 0);
        load.weight = first - MIN(first, second);
        g_array_append_val(loads, load);
    }
}
