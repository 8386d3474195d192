#include "record/rounds.h"

#include "base/quantity.h"
#include "base/text.h"
#include "perfdata/cursor.h"
#include "record/events/task_filter.h"
#include "record/system/priority.h"
#include "record/system/tasks.h"

#include <sched.h>

// A round empties all rings. Rounds come often enough to open a short-lived process's files.
#define ROUND_NS (NS_PER_SECOND / 10)
#define POLL_GAP_NS_MIN (NS_PER_SECOND / 80)
// A command's children often end just after it, as in a pipeline.
#define LINGER_NS (NS_PER_SECOND / 10)
#define FLUSH_NS (NS_PER_SECOND / 2)

static void take_sample(struct recorder *recorder, const uint8_t *sample)
{
    struct job_context *context = &recorder->context;
    sample = side_jobs_filter_sample(recorder->jobs, sample);
    if (!sample || !job_context_has_room(context, record_header(sample).size))
        return;
    context->samples++;
    writer_add_records(context->writer, sample, record_header(sample).size);
    side_jobs_see_sample(recorder->jobs, sample);
}

static void take_other_record(struct recorder *recorder, const uint8_t *record)
{
    struct job_context *context = &recorder->context;
    const struct perf_event_header header = record_header(record);
    // It is written even to a full file: samples that were kept may need a mapping from this ring.
    job_context_has_room(context, header.size);
    struct sideband sideband;
    if (ring_parse_sideband(record, &sideband)) {
        if (recorder->descendants)
            descendants_see(recorder->descendants, &sideband);
        side_jobs_see_sideband(recorder->jobs, &sideband);
    }
    if (header.type == PERF_RECORD_LOST) {
        struct cursor cursor = cursor_in_record(record);
        cursor_u64(&cursor); // The event's id.
        context->lost += cursor_u64(&cursor);
    }
    context->throttles += header.type == PERF_RECORD_THROTTLE;
    writer_add_records(context->writer, record, header.size);
}

static void empty_ring(struct recorder *recorder, const struct ring *ring, uint64_t head)
{
    struct period_control *periods = events_periods(recorder->context.events);
    const uint8_t *record;
    for (uint64_t at = ring_tail(ring); (record = ring_next(ring, &at, head, recorder->scratch));) {
        period_control_see(periods, record);
        if (!task_filter_keeps(recorder->context.task_filter, record))
            continue;
        if (record_header(record).type == PERF_RECORD_SAMPLE)
            take_sample(recorder, record);
        else
            take_other_record(recorder, record);
    }
    ring_consume(ring, head);
}

// A real-time thread wakes on the CPU where it last ran, even if the command runs there and another
// CPU is idle. The command would then wait for each round, which can add 15 ms to its elapsed time.
static void leave_commands_cpu(const struct recorder *recorder)
{
    const GArray *rings = events_rings(recorder->context.events);
    cpu_set_t allowed;
    if (!priority_is_real_time() || sched_getaffinity(0, sizeof allowed, &allowed) < 0)
        return;
    // A CPU is in use if its ring has over half as much in it as the fullest.
    const struct ring *first = (const void *)rings->data, *end = first + rings->len;
    uint64_t fullest = 0;
    for (const struct ring *ring = first; ring < end; ring++)
        fullest = MAX(fullest, ring_head(ring) - ring_tail(ring));
    cpu_set_t unused = allowed;
    for (const struct ring *ring = first; ring < end; ring++) {
        if (ring_head(ring) - ring_tail(ring) > fullest / 2)
            CPU_CLR((size_t)ring->cpu, &unused);
    }
    if (!CPU_ISSET((size_t)sched_getcpu(), &unused) &&
        sched_setaffinity(0, sizeof unused, &unused) == 0)
        sched_setaffinity(0, sizeof allowed, &allowed);
}

static void run_round(struct recorder *recorder)
{
    const struct job_context *context = &recorder->context;
    const GArray *rings = events_rings(context->events);
    g_autofree uint64_t *heads = g_new(uint64_t, rings->len);
    const struct round round = {(const void *)rings->data, heads, rings->len, recorder->scratch};
    bool any = false;
    for (unsigned i = 0; i < round.count; i++) {
        heads[i] = ring_head(&round.rings[i]);
        any |= heads[i] != ring_tail(&round.rings[i]);
    }
    task_filter_begin_round(context->task_filter, &round);
    side_jobs_begin_round(recorder->jobs, &round);
    if (!any && !context->recording->piped) // The reader of a pipe is told of empty rounds too.
        return;
    for (unsigned i = 0; i < round.count; i++)
        empty_ring(recorder, &round.rings[i], heads[i]);
    writer_end_round(context->writer);
}

// A process may fork and exit after the last round, and then we do not know its child yet. So none
// is left only if another round shows no new fork.
static bool descendants_are_left(struct recorder *recorder)
{
    struct descendants *descendants = recorder->workload->descendants;
    while (!descendants_run(descendants)) {
        const uint64_t forks = descendants_forks(descendants);
        run_round(recorder);
        if (descendants_forks(descendants) == forks)
            return false;
    }
    return true;
}

static bool command_is_over(struct recorder *recorder)
{
    if (!recorder->workload || !workload_has_ended(recorder->workload))
        return false;
    if (!recorder->command_ended) {
        recorder->command_ended = now_in_ns();
        side_jobs_see_moment(recorder->jobs, MOMENT_COMMAND_END);
        workload_reap(recorder->workload);
    }
    if (!recorder->descendants || !descendants_are_left(recorder))
        return true;
    if (recorder->context.request->wait_all || now_in_ns() - recorder->command_ended < LINGER_NS)
        return false;
    g_autofree char *names = workload_name_survivors(recorder->workload);
    if (names)
        sentences_add(recorder->context.notes,
                      "The recording stopped when the command ended, but processes that it started "
                      "were still running: %s. To record them too, use --wait-all.",
                      names);
    return true;
}

static void take_signals(struct recorder *recorder)
{
    signals_take(&recorder->signals, recorder->workload && !recorder->command_ended);
}

static bool should_stop(struct recorder *recorder)
{
    take_signals(recorder);
    if (recorder->context.full)
        sentences_add(recorder->context.notes, "The recording stopped at --max-size.");
    if (recorder->signals.interrupted || recorder->context.full)
        return true;
    recorder->ran_to_end = command_is_over(recorder);
    return recorder->ran_to_end;
}

// For Ctrl-Z and the like. The file is brought up to date first, in case we are never continued.
static bool suspend(struct recorder *recorder, GError **error)
{
    if (!writer_flush(recorder->context.writer, error))
        return false;
    take_signals(recorder);
    signals_suspend(&recorder->signals);
    return true;
}

void rounds_start_sampling(const struct recorder *recorder)
{
    events_start(recorder->context.events, false);
    side_jobs_see_moment(recorder->jobs, MOMENT_SAMPLING);
}

uint64_t rounds_deadline(const struct recorder *recorder)
{
    const struct record_request *request = recorder->context.request;
    return request->duration ? recorder->started + request->delay + request->duration : UINT64_MAX;
}

bool rounds_run(struct recorder *recorder, GError **error)
{
    const struct job_context *context = &recorder->context;
    const struct record_request *request = context->request;
    struct period_control *periods = events_periods(context->events);
    const uint64_t begin = recorder->started + request->delay, end = rounds_deadline(recorder);
    bool begun = !request->delay;
    for (uint64_t time = now_in_ns(), flushed = time, polled = 0;
         !should_stop(recorder) && time < end; time = now_in_ns()) {
        if (recorder->signals.suspend) {
            if (!suspend(recorder, error))
                return false;
            continue;
        }
        if (!begun && time >= begin) {
            rounds_start_sampling(recorder);
            begun = true;
        }
        const uint64_t length =
            MIN(side_jobs_round_length(recorder->jobs, ROUND_NS), period_control_interval(periods));
        const uint64_t wait = MIN((begun ? end : begin) - time, length);
        stalls_end_work(&recorder->stalls);
        events_wait(context->events, recorder->signals.fd,
                    (int)((wait + NS_PER_MS - 1) / NS_PER_MS));
        stalls_end_sleep(&recorder->stalls, wait);
        leave_commands_cpu(recorder);
        run_round(recorder);
        if (begun)
            period_control_adjust(periods, context->writer);
        // Do not poll in every round: the rings may wake us hundreds of times a second.
        const uint64_t poll_gap = side_jobs_round_length(recorder->jobs, ROUND_NS) / 2;
        if (begun && now_in_ns() - polled > MAX(poll_gap, POLL_GAP_NS_MIN)) {
            side_jobs_see_moment(recorder->jobs, MOMENT_POLL);
            polled = now_in_ns();
        }
        side_jobs_see_moment(recorder->jobs, MOMENT_ROUND_END);
        if (now_in_ns() - flushed < FLUSH_NS && !request->pipe)
            continue;
        flushed = now_in_ns();
        if (!writer_flush(context->writer, error))
            return false;
        if (request->pids && !any_process_runs(request->pids))
            break;
    }
    recorder->reached_limit = !recorder->signals.interrupted;
    side_jobs_see_moment(recorder->jobs, MOMENT_STOPPING);
    events_stop(context->events);
    side_jobs_see_moment(recorder->jobs, MOMENT_STOPPED);
    run_round(recorder);
    return true;
}
