#include "record/rounds.h"

#include "base/quantity.h"
#include "base/text.h"
#include "record/synthesize.h"
#include "record/system/system_counters.h"

// A round empties all rings. Rounds come often enough to open a short-lived process's files.
#define ROUND_NS (NS_PER_SECOND / 10)
#define TIMING_ROUND_NS (NS_PER_SECOND / 40) // Bursts wait for a round to decode their code.
#define DECODING_ROUND_NS (NS_PER_SECOND / 250)
#define REGION_ROUND_NS (NS_PER_SECOND / 100)
// A command's children often end just after it, as in a pipeline.
#define LINGER_NS (NS_PER_SECOND / 10)
#define FLUSH_NS (NS_PER_SECOND / 2)

// A process may fork and exit after the last round, and then we do not know its child yet. So none
// is left only if another round shows no new fork.
static bool descendants_are_left(struct recorder *recorder)
{
    struct descendants *descendants = recorder->workload->descendants;
    while (!descendants_run(descendants)) {
        const uint64_t forks = descendants_forks(descendants);
        drain_round(recorder->drain);
        if (descendants_forks(descendants) == forks)
            return false;
    }
    return true;
}

static void poll_coverage(const struct recorder *recorder, bool is_last)
{
    if (recorder->drain->coverage)
        coverage_poll(recorder->drain->coverage, is_last);
}

static bool command_is_over(struct recorder *recorder)
{
    if (!recorder->workload || !workload_has_ended(recorder->workload))
        return false;
    if (!recorder->command_ended) {
        recorder->command_ended = now_in_ns();
        poll_coverage(recorder, false);
        workload_reap(recorder->workload);
    }
    if (!recorder->drain->descendants || !descendants_are_left(recorder))
        return true;
    if (recorder->request->wait_all || now_in_ns() - recorder->command_ended < LINGER_NS)
        return false;
    g_autofree char *names = workload_name_survivors(recorder->workload);
    if (names)
        sentences_add(recorder->late_notes,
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
    if (recorder->drain->full)
        sentences_add(recorder->late_notes, "The recording stopped at --max-size.");
    if (recorder->signals.interrupted || recorder->drain->full)
        return true;
    recorder->ran_to_end = command_is_over(recorder);
    return recorder->ran_to_end;
}

// For Ctrl-Z and the like. The file is brought up to date first, in case we are never continued.
static bool suspend(struct recorder *recorder, GError **error)
{
    if (!writer_flush(recorder->drain->writer, error))
        return false;
    take_signals(recorder);
    signals_suspend(&recorder->signals);
    return true;
}

static uint64_t round_length(const struct recorder *recorder)
{
    const struct load_timer *timer = recorder->drain->load_timer;
    if (timer && load_timer_lacks_code(timer))
        return DECODING_ROUND_NS;
    if (recorder->regions && region_log_is_in_use(recorder->regions))
        return REGION_ROUND_NS;
    return timer ? TIMING_ROUND_NS : ROUND_NS;
}

void rounds_add_counters(struct recorder *recorder)
{
    const struct counters counters = system_counters_read(recorder->host);
    if (!recorder->counted)
        recorder->first_counters = counters;
    recorder->counted = counters.time;
    if (recorder->output)
        writer_add_counters(recorder->drain->writer, &counters);
}

void rounds_start_sampling(const struct recorder *recorder)
{
    events_start(recorder->events, false);
    poll_coverage(recorder, false);
}

uint64_t rounds_deadline(const struct recorder *recorder)
{
    const struct record_request *request = recorder->request;
    return request->duration ? recorder->started + request->delay + request->duration : UINT64_MAX;
}

bool rounds_run(struct recorder *recorder, GError **error)
{
    const struct record_request *request = recorder->request;
    const uint64_t begin = recorder->started + request->delay, end = rounds_deadline(recorder);
    bool begun = !request->delay;
    for (uint64_t time = now_in_ns(), flushed = time; !should_stop(recorder) && time < end;
         time = now_in_ns()) {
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
            MIN(round_length(recorder), period_control_interval(recorder->drain->periods));
        const uint64_t wait = MIN((begun ? end : begin) - time, length);
        stalls_end_work(&recorder->stalls);
        events_wait(recorder->events, recorder->signals.fd,
                    (int)((wait + NS_PER_MS - 1) / NS_PER_MS));
        stalls_end_sleep(&recorder->stalls, wait);
        drain_round(recorder->drain);
        if (begun)
            period_control_adjust(recorder->drain->periods, recorder->drain->writer);
        // Do not poll in every round: the rings may wake us hundreds of times a second.
        if (begun &&
            now_in_ns() - recorder->polled > MAX(round_length(recorder), TIMING_ROUND_NS) / 2) {
            symbol_capture_poll(recorder->drain->symbol_capture);
            poll_coverage(recorder, false);
            recorder->polled = now_in_ns();
        }
        if (now_in_ns() - recorder->counted > NS_PER_SECOND - ROUND_NS / 2)
            rounds_add_counters(recorder);
        if (now_in_ns() - flushed < FLUSH_NS && !request->pipe)
            continue;
        flushed = now_in_ns();
        if (!writer_flush(recorder->drain->writer, error))
            return false;
        if (request->pids && !any_process_runs(recorder->host, request->pids))
            break;
    }
    recorder->reached_limit = !recorder->signals.interrupted;
    poll_coverage(recorder, true);
    return true;
}
