#include "record/recorder.h"

#include "base/quantity.h"
#include "base/text.h"
#include "record/code/code_capture.h"
#include "record/command/stopwatch.h"
#include "record/events/task_filter.h"
#include "record/latency/burst_program.h"
#include "record/rounds.h"
#include "record/synthesize.h"
#include "record/system/priority.h"
#include "record/system/tasks.h"

#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

// A command that is still there this long after the recording ended is not about to exit.
#define EXITING_NS NS_PER_SECOND

GPtrArray *recorder_describe_setup(const struct setup *setup)
{
    GPtrArray *lines = g_ptr_array_new_with_free_func(g_free);
    if (setup->fallback && setup->burst_program)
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
    while (recorder->context.messages->len && (may_block || poll(&output, 1, 0) > 0)) {
        if (recorder->say)
            recorder->say(recorder->context.messages->pdata[0]);
        g_ptr_array_remove_index(recorder->context.messages, 0);
    }
}

static bool finish_file(struct recorder *recorder, GError **error)
{
    struct job_context *context = &recorder->context;
    // A ring reports lost records only with its next record, so the last losses show only in the
    // totals.
    g_autoptr(GArray) averages = g_array_new(false, false, sizeof(struct counted_average));
    const uint64_t lost = events_read_totals(context->events, averages, context->notes);
    if (lost > context->lost)
        writer_add_loss(context->writer, lost - context->lost);
    context->lost = MAX(context->lost, lost);
    if (context->lost)
        stalls_explain_loss(&recorder->stalls, context->notes);
    if (!writer_flush(context->writer, error))
        return false;
    side_jobs_finish(recorder->jobs);
    sentences_add_all(context->messages, context->notes);
    return writer_finish(context->writer, context->notes, averages, error);
}

static bool record_to_file(struct recorder *recorder, GError **error)
{
    const struct job_context *context = &recorder->context;
    // The tracker runs first, so that nothing falls between what /proc shows and what it reports.
    events_start(context->events, true);
    synthesize_machine(context->host, context->setup->request.kernel, context->writer);
    synthesize_tasks(context, recorder->jobs);
    if (!writer_flush(context->writer, error))
        return false;
    side_jobs_see_moment(recorder->jobs, MOMENT_START);
    if (!context->request->delay)
        rounds_start_sampling(recorder);
    stalls_end_work(&recorder->stalls);
    g_autoptr(stopwatch_t) stopwatch = recorder->workload && context->request->measures_elapsed
                                           ? stopwatch_create(recorder->workload->pid)
                                           : NULL;
    if (recorder->workload && !workload_start(recorder->workload, error))
        return false;
    recorder->started = now_in_ns();
    if (!recorder->workload && !context->request->duration)
        sentences_add(context->messages, "recording until Ctrl-C");
    if (!recorder->workload)
        say_messages(recorder, false);
    if (context->output && !output_commit(context->output, true, error))
        return false;
    recorder->file_has_name = context->output != NULL;
    bool done = rounds_run(recorder, error);
    recorder->elapsed = stopwatch ? stopwatch_read(stopwatch, context->request->wait_all) : 0;
    done = done && finish_file(recorder, error);
    if (!done && context->output)
        sentences_add(context->messages, "%s holds what was recorded until the failure",
                      context->output->path);
    return done;
}

static struct recording *describe_recording(const struct job_context *context)
{
    const struct setup *setup = context->setup;
    struct recording *recording = recording_create();
    plan_describe_machine(context->host, &setup->request, &recording->machine);
    recording->backend = g_strdup(setup->backend->name);
    recording->synthetic =
        host_is_simulated(context->host) || machine_is_emulated(&recording->machine);
    recording->piped = context->request->pipe;
    recording->allocs.logged = context->request->allocs;
    recording->allocs.threshold = context->request->alloc_threshold;
    recording->compressed = context->request->compress;
    if (context->request->command)
        recording->command = text_of_command(context->request->command);
    if (setup->fallback)
        sentences_add(recording->notes, "The %s was used because %.*s.", setup->backend->name,
                      (int)strcspn(setup->fallback, "\n"), setup->fallback);
    return recording;
}

static bool open_and_record(struct recorder *recorder, struct record_result *result, GError **error)
{
    struct job_context *context = &recorder->context;
    const struct setup *setup = context->setup;
    g_autoptr(GArray) command = g_array_new(false, false, sizeof(struct task));
    if (setup->request.scope == SCOPE_COMMAND && recorder->workload) {
        const uint32_t pid = (uint32_t)recorder->workload->pid;
        g_array_append_val(command, ((struct task){pid, pid}));
    }
    const GArray *tasks = setup->tasks ?: command;
    g_autoptr(recording_t) recording = describe_recording(context);
    g_autoptr(events_t) events = events_open(context->host, setup, tasks, recording, error);
    g_autoptr(output_t) output = NULL;
    if (!events || (!recording->piped &&
                    !(output = output_open(context->request->output, OUTPUT_RECORDING, error))))
        return false;
    g_ptr_array_extend_and_steal(context->messages, recorder_describe_setup(setup));
    say_messages(recorder, false);
    sentences_add_all(recording->notes, setup->plan->notes);

    g_autoptr(task_filter_t) task_filter = task_filter_create(setup, tasks);
    g_autoptr(code_capture_t) code = code_capture_create(
        setup->burst_program ? burst_program_read_kernel_page : NULL, setup->burst_program);
    context->tasks = tasks;
    context->task_filter = task_filter;
    context->events = events;
    context->recording = recording;
    context->output = output;
    context->code = code;
    side_jobs_create(recorder->jobs, context);
    g_autoptr(writer_t) writer =
        writer_create(output ? output->fd : context->request->pipe, recording);
    context->writer = writer;
    if (recorder->workload && command->len && !host_is_simulated(context->host))
        recorder->descendants = recorder->workload->descendants;
    const bool done = record_to_file(recorder, error);
    *result = (struct record_result){setup->backend,
                                     context->samples,
                                     context->lost,
                                     context->throttles,
                                     writer_size(writer),
                                     .timed_loads = context->timed_loads,
                                     .elapsed = recorder->elapsed,
                                     .synthetic = recording->synthetic};
    g_clear_pointer(&recorder->jobs, side_jobs_destroy); // They use what is freed on return.
    return done;
}

// For a recording that was cut short by Ctrl-C or by `failure`. Nobody asked to end the command,
// and the shell would take the terminal away from it if we left. Returns whether it has ended.
static bool wait_for_workload(struct recorder *recorder, const GError *failure)
{
    struct workload *workload = recorder->workload;
    const bool wait_all = recorder->context.request->wait_all;
    const uint64_t deadline = rounds_deadline(recorder), soon = now_in_ns() + EXITING_NS;
    if (workload_wait(workload, &recorder->signals, wait_all, MIN(soon, deadline)))
        return true;
    if (recorder->signals.forward || deadline <= soon)
        return false;
    sentences_add(recorder->context.messages,
                  "the recording has ended%s%s\n  waiting for %s to exit", failure ? ": " : "",
                  failure ? failure->message : "", workload->name);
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
        workload_end(workload, signals->forward ?: SIGTERM, recorder->context.request->wait_all);
    g_autofree char *names = workload_name_survivors(workload);
    if (names)
        sentences_add(recorder->context.messages, "still running: %s", names);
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
    environment = side_jobs_offer(recorder->jobs, holder_pid, environment);
    recorder->workload =
        workload_create(recorder->context.request->command, environment,
                        recorder->context.request->streams, account, &recorder->signals, error);
    return recorder->workload != NULL;
}

// The command may run on after this returns. By then the events are closed and our priority is back
// to normal, so that neither slows it down.
static bool prepare_and_record(struct recorder *recorder, struct record_result *result,
                               GError **error)
{
    const struct record_request *request = recorder->context.request;
    g_autoptr(account_t) account = NULL;
    if ((request->run_as && !(account = account_create(request->run_as, error))) ||
        !(recorder->jobs = side_jobs_create_early(&recorder->context, error)))
        return false;
    g_autoptr(log_holder_t) holder = NULL;
    if ((account && !(holder = log_holder_create(account, error))) ||
        (request->command && !create_workload(recorder, account, holder, error)))
        return false;
    g_autoptr(setup_t) setup = setup_create(recorder->context.host, request, error);
    if (!setup)
        return false;
    recorder->context.setup = setup;
    struct priority priority;
    priority_raise(&priority);
    const bool done = open_and_record(recorder, result, error);
    priority_restore(&priority);
    return done;
}

bool recorder_run(struct host *host, const struct record_request *request,
                  void (*say)(const char *line), struct record_result *result, GError **error)
{
    g_autoptr(GPtrArray) notes = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) messages = g_ptr_array_new_with_free_func(g_free);
    struct recorder recorder = {{host, request, notes, messages}, .say = say};
    if (!signals_open(&recorder.signals, error))
        return false;
    // Recording may raise these limits. A later command, as in `compare`, must not inherit that.
    struct rlimit files, locked;
    getrlimit(RLIMIT_NOFILE, &files);
    getrlimit(RLIMIT_MEMLOCK, &locked);
    const bool done = prepare_and_record(&recorder, result, error);
    g_clear_pointer(&recorder.jobs, side_jobs_destroy);
    setrlimit(RLIMIT_NOFILE, &files);
    setrlimit(RLIMIT_MEMLOCK, &locked);
    result->has_file = recorder.file_has_name;
    result->cut_short =
        recorder.workload && recorder.reached_limit && !workload_has_ended(recorder.workload);
    result->status = end_workload(&recorder, error ? *error : NULL);
    g_clear_pointer(&recorder.workload, workload_destroy);
    signals_close(&recorder.signals);
    result->interrupted = recorder.signals.interrupted;
    say_messages(&recorder, true);
    return done;
}
