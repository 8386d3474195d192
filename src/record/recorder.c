#include "record/recorder.h"

#include "base/files.h"
#include "base/quantity.h"
#include "base/text.h"
#include "memlens/error.h"
#include "record/command/log_holder.h"
#include "record/rounds.h"
#include "record/synthesize.h"
#include "record/system/nodes.h"
#include "record/system/priority.h"
#include "record/system/system_counters.h"
#include "symbolize/local_files.h"

#include <poll.h>
#include <unistd.h>

// A command that is still there this long after the recording ended is not about to exit.
#define EXITING_NS NS_PER_SECOND
#define TASK_NAME_MAX 15 // The kernel cuts longer ones.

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
    rounds_add_counters(recorder);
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

// Sampling begins during the exec, a little before the kernel gives the process this same name.
static void name_workload(const struct workload *workload, struct drain *drain)
{
    g_autofree char *file = g_path_get_basename(workload->name);
    g_autofree char *name = g_strndup(file, TASK_NAME_MAX);
    const uint32_t pid = (uint32_t)workload->pid;
    add_synthesized(
        drain, &(struct sideband){.kind = SIDEBAND_COMM, .pid = pid, .tid = pid, .name = name});
}

// The tracker runs first, so that nothing falls between what /proc shows and what it reports.
static void describe_start(struct recorder *recorder)
{
    const struct setup *setup = recorder->setup;
    struct drain *drain = recorder->drain;
    events_start(recorder->events, true);
    g_autoptr(GBytes) vdso = vdso_copy_own();
    if (vdso)
        writer_add_attachment(drain->writer, ATTACHMENT_VDSO, vdso);
    nodes_describe(recorder->host, drain->writer);
    if (setup->request.kernel)
        synthesize_kernel(recorder->host, drain->writer);
    if (setup->request.scope == SCOPE_COMMAND) {
        if (recorder->workload)
            name_workload(recorder->workload, drain);
        return;
    }
    g_autoptr(GArray) all = setup->tasks ? NULL : list_tasks(recorder->host, NULL, NULL);
    synthesize_tasks(recorder->host, setup->tasks ?: all, drain->symbol_capture, add_synthesized,
                     drain);
}

static bool record_to_file(struct recorder *recorder, GError **error)
{
    describe_start(recorder);
    if (!writer_flush(recorder->drain->writer, error))
        return false;
    rounds_add_counters(recorder);
    if (!recorder->request->delay)
        rounds_start_sampling(recorder);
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
    const bool done = rounds_run(recorder, error) && finish_file(recorder, error);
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
    recording->synthetic =
        host_is_simulated(recorder->host) || machine_is_emulated(&recording->machine);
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
    if (!events || (!recording->piped &&
                    !(output = output_open(recorder->request->output, OUTPUT_RECORDING, error))))
        return false;
    g_ptr_array_extend_and_steal(recorder->messages, recorder_describe_setup(setup));
    say_messages(recorder, false);
    sentences_add_all(recording->notes, setup->plan->notes);

    const bool simulated = host_is_simulated(recorder->host);
    g_autoptr(rewriting_t) rewriting = rewriting_create(setup, recording);
    g_autoptr(task_filter_t) task_filter = task_filter_create(setup, tasks);
    g_autoptr(coverage_t) coverage = simulated ? NULL : coverage_create(setup, tasks);
    g_autoptr(thinning_t) thinning = thinning_create(setup);
    g_autoptr(symbol_capture_t) symbol_capture = symbol_capture_create(recorder->allocs != NULL);
    g_autoptr(load_timer_t) load_timer = load_timer_create(
        setup->bursts, setup->scale, &setup->request, setup->tracker->per_cpu_only, recording);
    g_autoptr(writer_t) writer =
        writer_create(output ? output->fd : recorder->request->pipe, recording);
    g_autoptr(page_watch_t) pages = simulated || recording->piped ? NULL : page_watch_create();
    g_autofree struct drain *drain = g_new(struct drain, 1);
    *drain = (struct drain){events_rings(events),
                            task_filter,
                            symbol_capture,
                            writer,
                            pages,
                            recorder->regions,
                            .thinning = thinning,
                            .periods = events_periods(events),
                            .coverage = coverage,
                            .load_timer = load_timer,
                            .rewriting = rewriting,
                            .allocs = recorder->allocs,
                            .steady = recording->piped,
                            .max_size = recorder->request->max_size};
    if (recorder->workload && command->len && !simulated)
        drain->descendants = recorder->workload->descendants;
    recorder->events = events;
    recorder->output = output;
    recorder->drain = drain;
    const bool done = record_to_file(recorder, error);
    *result = (struct record_result){setup->backend,
                                     drain->samples,
                                     drain->lost,
                                     drain->throttles,
                                     writer_size(writer),
                                     .timed_loads = load_timer ? load_timer_count(load_timer) : 0,
                                     .synthetic = recording->synthetic};
    return done;
}

// For a recording that was cut short by Ctrl-C or by `failure`. Nobody asked to end the command,
// and the shell would take the terminal away from it if we left. Returns whether it has ended.
static bool wait_for_workload(struct recorder *recorder, const GError *failure)
{
    struct workload *workload = recorder->workload;
    const bool wait_all = recorder->request->wait_all;
    const uint64_t deadline = rounds_deadline(recorder), soon = now_in_ns() + EXITING_NS;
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
