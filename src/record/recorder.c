#include "record/recorder.h"

#include "base/files.h"
#include "base/output.h"
#include "base/quantity.h"
#include "base/text.h"
#include "memlens/error.h"
#include "record/alloc_log.h"
#include "record/drain.h"
#include "record/events.h"
#include "record/log_holder.h"
#include "record/nodes.h"
#include "record/priority.h"
#include "record/stalls.h"
#include "record/synthesize.h"
#include "record/system_counters.h"
#include "record/workload.h"
#include "symbolize/probe.h"

#include <poll.h>
#include <unistd.h>

// A round empties all rings. Rounds come often enough to open a short-lived process's files.
#define ROUND_NS (NS_PER_SECOND / 10)
#define TIMING_ROUND_NS (NS_PER_SECOND / 40) // Bursts wait for a round to decode their code.
#define DECODING_ROUND_NS (NS_PER_SECOND / 250)
#define REGION_ROUND_NS (NS_PER_SECOND / 100)
// A command's children often end just after it, as in a pipeline.
#define LINGER_NS (NS_PER_SECOND / 10)
#define FLUSH_NS (NS_PER_SECOND / 2)
// A command that is still there this long after the recording ended is not about to exit.
#define EXITING_NS NS_PER_SECOND

struct recorder {
    struct host *host;
    const struct record_request *request;
    void (*say)(const char *line);
    const struct setup *setup;
    struct workload *workload;  // NULL if there is no command.
    struct alloc_log *allocs;   // NULL without --allocs.
    struct region_log *regions; // May be NULL.
    struct events *events;
    struct drain *drain;
    struct output *output; // NULL for a pipe.
    uint64_t counted;      // When the system's counters were last read.
    uint64_t polled;       // When `symbol_capture` and `coverage` were last polled.
    struct counters first_counters;
    GPtrArray *late_notes; // For the end of the file. They are also said to the user.
    GPtrArray *messages;   // Lines that are still to be said.
    struct signals signals;
    uint64_t command_ended; // When we saw that it had, or 0.
    bool ran_to_end;        // The recording stopped because the command had ended.
    bool reached_limit;     // It stopped where the user asked, as at --duration.
    bool file_has_name;     // The recording is at the path that was asked for.
    uint64_t started;       // When the command was, or would have been.
    struct stalls stalls;
};

GPtrArray *recorder_describe_setup(const struct setup *setup)
{
    GPtrArray *lines = g_ptr_array_new_with_free_func(g_free);
    if (setup->fallback && setup->bursts)
        sentences_add(lines, "using the %s, and timing loads itself, because %.*s",
                      setup->backend->name, (int)strcspn(setup->fallback, "\n"), setup->fallback);
    else if (setup->fallback)
        sentences_add(lines, "using the %s, which measures no latencies, because %s",
                      setup->backend->name, setup->fallback);
    if (setup->no_timing)
        g_ptr_array_add(lines, g_strdup(setup->no_timing));
    sentences_add_all(lines, setup->plan->notes);
    return lines;
}

// A full pipe or a paused terminal must not hold up the recording.
static void say_messages(struct recorder *recorder, bool may_block)
{
    struct pollfd output = {STDERR_FILENO, POLLOUT, 0};
    while (recorder->messages->len && (may_block || poll(&output, 1, 0) > 0)) {
        if (recorder->say)
            recorder->say(recorder->messages->pdata[0]);
        g_ptr_array_remove_index(recorder->messages, 0);
    }
}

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

static void add_counters(struct recorder *recorder)
{
    const struct counters counters = system_counters_read(recorder->host);
    if (!recorder->counted)
        recorder->first_counters = counters;
    recorder->counted = counters.time;
    if (recorder->output)
        writer_add_counters(recorder->drain->writer, &counters);
}

static void start_sampling(const struct recorder *recorder)
{
    events_start(recorder->events, false);
    poll_coverage(recorder, false);
}

// When --duration is over.
static uint64_t deadline_of(const struct recorder *recorder)
{
    const struct record_request *request = recorder->request;
    return request->duration ? recorder->started + request->delay + request->duration : UINT64_MAX;
}

static bool sample_until_stopped(struct recorder *recorder, GError **error)
{
    const struct record_request *request = recorder->request;
    const uint64_t begin = recorder->started + request->delay, end = deadline_of(recorder);
    bool begun = !request->delay;
    for (uint64_t time = now_in_ns(), flushed = time; !should_stop(recorder) && time < end;
         time = now_in_ns()) {
        if (recorder->signals.suspend) {
            if (!suspend(recorder, error))
                return false;
            continue;
        }
        if (!begun && time >= begin) {
            start_sampling(recorder);
            begun = true;
        }
        const uint64_t wait = MIN((begun ? end : begin) - time, round_length(recorder));
        stalls_end_work(&recorder->stalls);
        events_wait(recorder->events, recorder->signals.fd,
                    (int)((wait + NS_PER_MS - 1) / NS_PER_MS));
        stalls_end_sleep(&recorder->stalls, wait);
        drain_round(recorder->drain);
        // Do not poll in every round: rings with stacks wake us hundreds of times a second.
        if (begun && now_in_ns() - recorder->polled > TIMING_ROUND_NS / 2) {
            symbol_capture_poll(recorder->drain->symbol_capture);
            poll_coverage(recorder, false);
            recorder->polled = now_in_ns();
        }
        if (now_in_ns() - recorder->counted > NS_PER_SECOND - ROUND_NS / 2)
            add_counters(recorder);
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

// Stores the CPU time of the recorded tasks, or with -a of the whole machine. `diff` needs it,
// since hardware samples do not show the time that is spent computing.
static void add_cpu_time(const struct recorder *recorder)
{
    const struct plan_request *request = &recorder->setup->request;
    if (recorder->request->delay || request->cpus || host_is_simulated(recorder->host))
        return;
    const struct counters now = system_counters_read(recorder->host);
    const uint64_t time = request->scope == SCOPE_CPUS
                              ? system_counters_busy_time(&recorder->first_counters, &now)
                              : events_read_task_time(recorder->events);
    g_autoptr(GBytes) attachment = g_bytes_new(&time, sizeof time);
    if (time)
        writer_add_attachment(recorder->drain->writer, ATTACHMENT_CPU_TIME, attachment);
}

static bool finish_file(struct recorder *recorder, GError **error)
{
    struct drain *drain = recorder->drain;
    events_stop(recorder->events);
    add_counters(recorder);
    drain_round(drain);
    // A ring reports lost records only with its next record, so the last losses show only in the
    // totals.
    g_autoptr(GArray) averages = g_array_new(false, false, sizeof(struct counted_average));
    const uint64_t lost = events_read_totals(recorder->events, averages, recorder->late_notes);
    if (lost > drain->lost)
        writer_add_loss(drain->writer, lost - drain->lost);
    drain->lost = MAX(drain->lost, lost);
    if (drain->lost)
        stalls_explain_loss(&recorder->stalls, recorder->late_notes);
    if (!writer_flush(drain->writer, error))
        return false;
    add_cpu_time(recorder);
    if (drain->load_timer)
        load_timer_finish(drain->load_timer, drain->writer, recorder->late_notes);
    if (drain->pages)
        page_watch_finish(drain->pages, drain->writer);
    if (drain->coverage)
        coverage_finish(drain->coverage, recorder->events, drain->lost, drain->writer,
                        recorder->messages);

    thinning_add_note(drain->thinning, recorder->late_notes);
    if (drain->rewriting)
        rewriting_add_notes(drain->rewriting, recorder->late_notes);
    if (drain->regions)
        region_log_add_notes(drain->regions, recorder->late_notes);
    if (recorder->allocs)
        alloc_log_finish(recorder->allocs, drain->writer, recorder->messages);
    g_autofree char *path = recorder->output ? file_path_of(recorder->output->fd) : NULL;
    g_autoptr(GArray) callers = recorder->allocs ? alloc_log_callers(recorder->allocs) : NULL;
    if (path)
        symbol_capture_keep(drain->symbol_capture, path, callers, recorder->request->cache_size,
                            drain->writer, recorder->late_notes);
    sentences_add_all(recorder->messages, recorder->late_notes);
    return writer_finish(drain->writer, recorder->late_notes, averages, error);
}

static void add_synthesized(void *context, const struct sideband *record)
{
    const struct drain *drain = context;
    writer_add_sideband(drain->writer, record);
    if (drain->rewriting)
        rewriting_add_sideband(drain->rewriting, record);
    if (drain->load_timer)
        load_timer_see_mapping(drain->load_timer, record);
}

// The tracker runs first, so that nothing falls between what /proc shows and what it reports.
static void describe_start(struct recorder *recorder)
{
    const struct setup *setup = recorder->setup;
    struct drain *drain = recorder->drain;
    events_start(recorder->events, true);
    g_autoptr(GBytes) vdso = probe_own_vdso();
    if (vdso)
        writer_add_attachment(drain->writer, ATTACHMENT_VDSO, vdso);
    nodes_describe(recorder->host, drain->writer);
    if (setup->request.kernel)
        synthesize_kernel(recorder->host, drain->writer);
    if (setup->request.scope == SCOPE_COMMAND)
        return;
    g_autoptr(GArray) all = setup->tasks ? NULL : list_tasks(recorder->host, NULL, NULL);
    synthesize_tasks(recorder->host, setup->tasks ?: all, drain->symbol_capture, add_synthesized,
                     drain);
}

static bool record_to_file(struct recorder *recorder, GError **error)
{
    describe_start(recorder);
    if (!writer_flush(recorder->drain->writer, error))
        return false;
    add_counters(recorder);
    if (!recorder->request->delay)
        start_sampling(recorder);
    if (recorder->allocs)
        alloc_log_start(recorder->allocs);
    stalls_end_work(&recorder->stalls);
    if (recorder->workload && !workload_start(recorder->workload, error))
        return false;
    recorder->started = now_in_ns();
    if (!recorder->workload && !recorder->request->duration)
        sentences_add(recorder->messages, "recording until Ctrl-C");
    if (!recorder->workload)
        say_messages(recorder, false);
    if (recorder->output && !output_commit(recorder->output, true, error))
        return false;
    recorder->file_has_name = recorder->output != NULL;
    const bool done = sample_until_stopped(recorder, error) && finish_file(recorder, error);
    if (!done && recorder->output)
        sentences_add(recorder->messages, "%s holds what was recorded until the failure",
                      recorder->output->path);
    return done;
}

static struct recording *describe_recording(const struct recorder *recorder)
{
    const struct setup *setup = recorder->setup;
    struct recording *recording = recording_create();
    plan_describe_machine(recorder->host, &setup->request, &recording->machine);
    recording->backend = g_strdup(setup->backend->name);
    recording->synthetic = host_is_simulated(recorder->host);
    recording->piped = recorder->request->pipe;
    recording->allocs.logged = recorder->allocs != NULL;
    recording->allocs.threshold = recorder->request->alloc_threshold;
    recording->compressed = recorder->request->compress;
    if (recorder->request->command)
        recording->command = g_strjoinv(" ", recorder->request->command);
    if (setup->fallback)
        sentences_add(recording->notes, "The %s was used because %.*s.", setup->backend->name,
                      (int)strcspn(setup->fallback, "\n"), setup->fallback);
    return recording;
}

static bool check_pipe(const struct recording *recording, GError **error)
{
    for (guint i = 0; i < recording->events->len; i++) {
        if (((const struct event *)recording->events->pdata[i])->ids->len > PIPED_IDS_MAX)
            return FAIL(error, ERROR_LIMIT,
                        "a live view can follow at most %d threads times CPUs\n  use -a, and "
                        "narrow it with --comm",
                        PIPED_IDS_MAX);
    }
    return true;
}

static bool open_and_record(struct recorder *recorder, struct record_result *result, GError **error)
{
    const struct setup *setup = recorder->setup;
    g_autoptr(GArray) command = g_array_new(false, false, sizeof(struct task));
    if (setup->request.scope == SCOPE_COMMAND && recorder->workload) {
        const uint32_t pid = (uint32_t)recorder->workload->pid;
        g_array_append_val(command, ((struct task){pid, pid}));
    }
    const GArray *tasks = setup->tasks ?: command;
    g_autoptr(recording_t) recording = describe_recording(recorder);
    g_autoptr(events_t) events = events_open(recorder->host, setup, tasks, recording, error);
    g_autoptr(output_t) output = NULL;
    if (!events ||
        !(recording->piped ? check_pipe(recording, error)
                           : (output = output_create(recorder->request->output, error)) != NULL))
        return false;
    g_ptr_array_extend_and_steal(recorder->messages, recorder_describe_setup(setup));
    say_messages(recorder, false);
    sentences_add_all(recording->notes, setup->plan->notes);

    g_autoptr(rewriting_t) rewriting = rewriting_create(setup, recording);
    g_autoptr(task_filter_t) task_filter = task_filter_create(setup, tasks);
    g_autoptr(coverage_t) coverage = recording->synthetic ? NULL : coverage_create(setup, tasks);
    g_autoptr(thinning_t) thinning = thinning_create(setup);
    g_autoptr(symbol_capture_t) symbol_capture = symbol_capture_create(recorder->allocs != NULL);
    g_autoptr(load_timer_t) load_timer = load_timer_create(setup, recording);
    g_autoptr(writer_t) writer =
        writer_create(output ? output->fd : recorder->request->pipe, recording);
    g_autoptr(page_watch_t) pages =
        recording->synthetic || recording->piped ? NULL : page_watch_create();
    g_autofree struct drain *drain = g_new(struct drain, 1);
    *drain = (struct drain){events_rings(events),
                            task_filter,
                            symbol_capture,
                            writer,
                            pages,
                            recorder->regions,
                            .thinning = thinning,
                            .coverage = coverage,
                            .load_timer = load_timer,
                            .rewriting = rewriting,
                            .allocs = recorder->allocs,
                            .steady = recording->piped,
                            .max_size = recorder->request->max_size};
    if (recorder->workload && command->len && !recording->synthetic)
        drain->descendants = recorder->workload->descendants;
    recorder->events = events;
    recorder->output = output;
    recorder->drain = drain;
    const bool done = record_to_file(recorder, error);
    *result = (struct record_result){
        setup->backend,      drain->samples,
        drain->lost,         drain->throttles,
        writer_size(writer), .timed_loads = load_timer ? load_timer_count(load_timer) : 0};
    return done;
}

// For a recording that was cut short by Ctrl-C or by `failure`. Nobody asked to end the command,
// and the shell would take the terminal away from it if we left. Returns whether it has ended.
static bool wait_for_workload(struct recorder *recorder, const GError *failure)
{
    struct workload *workload = recorder->workload;
    const bool wait_all = recorder->request->wait_all;
    const uint64_t deadline = deadline_of(recorder), soon = now_in_ns() + EXITING_NS;
    if (workload_wait(workload, &recorder->signals, wait_all, MIN(soon, deadline)))
        return true;
    if (recorder->signals.forward || deadline <= soon)
        return false;
    sentences_add(recorder->messages, "the recording has ended%s%s\n  waiting for %s to exit",
                  failure ? ": " : "", failure ? failure->message : "", workload->name);
    say_messages(recorder, false);
    return workload_wait(workload, &recorder->signals, wait_all, deadline);
}

// Returns the status to exit with.
static int end_workload(struct recorder *recorder, const GError *failure)
{
    struct workload *workload = recorder->workload;
    const struct signals *signals = &recorder->signals;
    if (!workload || workload->gate >= 0) // The command was never started.
        return 0;
    if (recorder->ran_to_end)
        return workload->status;
    const bool all_ended = !recorder->reached_limit && wait_for_workload(recorder, failure);
    const bool ended = workload_has_ended(workload);
    if (!all_ended)
        workload_end(workload, signals->forward ?: SIGTERM, recorder->request->wait_all);
    g_autofree char *names = workload_name_survivors(workload);
    if (names)
        sentences_add(recorder->messages, "still running: %s", names);
    return ended || signals->interrupted ? workload->status : 0;
}

// Makes `recorder->workload`, which waits to be started. `holder` is NULL without an `account`.
static bool create_workload(struct recorder *recorder, const struct account *account,
                            const struct log_holder *holder, GError **error)
{
    const pid_t holder_pid = holder ? holder->pid : getpid();
    g_auto(GStrv) environment = g_get_environ();
    if (account)
        environment = account_set_variables(account, environment);
    if (recorder->allocs)
        environment = alloc_log_offer(recorder->allocs, holder_pid, environment);
    if (recorder->regions)
        environment = region_log_offer(recorder->regions, holder_pid, environment);
    recorder->workload = workload_create(recorder->request->command, environment, account,
                                         &recorder->signals, error);
    return recorder->workload != NULL;
}

// All that could slow the command down is gone when this returns: events, logs and our priority.
static bool prepare_and_record(struct recorder *recorder, struct record_result *result,
                               GError **error)
{
    const struct record_request *request = recorder->request;
    g_autoptr(account_t) account = NULL;
    g_autoptr(alloc_log_t) allocs = NULL;
    if ((request->run_as && !(account = account_create(request->run_as, error))) ||
        (request->allocs && !(allocs = alloc_log_create(request->alloc_threshold, error))))
        return false;
    g_autoptr(region_log_t) regions =
        request->command ? region_log_create(recorder->late_notes) : NULL;
    recorder->allocs = allocs;
    recorder->regions = regions;
    g_autoptr(log_holder_t) holder = NULL;
    if ((account && !(holder = log_holder_create(account, error))) ||
        (request->command && !create_workload(recorder, account, holder, error)))
        return false;
    g_autoptr(setup_t) setup = setup_create(recorder->host, request, error);
    if (!setup)
        return false;
    recorder->setup = setup;
    struct priority priority;
    priority_raise(&priority);
    const bool done = open_and_record(recorder, result, error);
    priority_restore(&priority);
    return done;
}

bool recorder_run(struct host *host, const struct record_request *request,
                  void (*say)(const char *line), struct record_result *result, GError **error)
{
    g_autoptr(GPtrArray) late_notes = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) messages = g_ptr_array_new_with_free_func(g_free);
    struct recorder recorder = {
        .host = host,
        .request = request,
        .say = say,
        .late_notes = late_notes,
        .messages = messages,
    };
    if (!signals_open(&recorder.signals, error))
        return false;
    const bool done = prepare_and_record(&recorder, result, error);
    result->has_file = recorder.file_has_name;
    result->status = end_workload(&recorder, error ? *error : NULL);
    g_clear_pointer(&recorder.workload, workload_destroy);
    signals_close(&recorder.signals);
    say_messages(&recorder, true);
    return done;
}
