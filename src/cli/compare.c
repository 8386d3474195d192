#include "base/quantity.h"
#include "cli/cli.h"
#include "cli/compare_kernels.h"
#include "memlens/error.h"
#include "views/diff/explanation.h"

#include <glib/gstdio.h>
#include <malloc.h>
#include <stdio.h>

#define DEFAULT_MAX_TIME (120 * NS_PER_SECOND)
#define PAIRS_MIN 5      // Fewer say too little about how much runs vary.
#define RUNS_PER_LOOK 5  // Runs get this many times the time that a look at them takes.
#define EXPLAIN_FACTOR 4 // Finding the rows may take this many times the pairs of the verdict.
#define LOG_INTERVAL (10 * NS_PER_SECOND) // Between lines of progress, where they stay on show.

// An experiment on two commands.
struct trial {
    struct compare_options *options;
    struct run_folder *folder;
    struct runner *runner;
    uint64_t started;
    size_t pairs;

    struct look look;         // At all the pairs, or empty.
    uint64_t look_due;        // When to take the next.
    struct judgement elapsed; // As last seen, or all zeros.
    size_t pairs_to_verdict;  // How many it took, or 0 while there is none.

    bool rewrites_line; // Progress is one line of a terminal.
    uint64_t log_due;   // Otherwise, when to print the next.
};

static void show_progress(struct trial *trial)
{
    const uint64_t now = now_in_ns();
    if (!trial->rewrites_line && now < trial->log_due)
        return;
    trial->log_due = now + LOG_INTERVAL;
    g_autoptr(GString) line = g_string_new(NULL);
    g_string_printf(line, "%zu pair%s of runs so far, in %.0f s", trial->pairs,
                    trial->pairs == 1 ? "" : "s", (double)(now - trial->started) / NS_PER_SECOND);
    if (trial->elapsed.values[BEFORE] > 0) {
        g_autofree char *change = change_describe_with_interval(&trial->elapsed);
        g_string_append_printf(line, ": elapsed %s", change);
    }
    if (trial->rewrites_line)
        fprintf(stderr, "\r%s\033[K", line->str);
    else
        cli_say(line->str);
}

static void end_progress(const struct trial *trial)
{
    if (trial->rewrites_line)
        fputs("\r\033[K", stderr);
}

static bool warm_up(const struct trial *trial, GError **error)
{
    for (uint64_t run = 0; run < SIDES * trial->options->warmups; run++) {
        const enum side side = run % SIDES;
        char *command = trial->folder->sides[side].name;
        if (!compare_options_prepare(trial->options, trial->runner, side, error) ||
            !runner_run(trial->runner, command, SHELL_COMMAND(command), error))
            return false;
    }
    return true;
}

// The order is random, so that nothing which comes and goes with a rhythm can favour one side.
static bool add_pair(struct trial *trial, GError **error)
{
    const bool swapped = g_random_boolean();
    g_autofree char *before = run_folder_recording(trial->folder, BEFORE, trial->pairs),
                    *after = run_folder_recording(trial->folder, AFTER, trial->pairs);
    const char *const paths[SIDES] = {before, after};
    uint64_t elapsed[SIDES];
    bool done = true;
    for (unsigned turn = 0; done && turn < SIDES; turn++) {
        const enum side side = turn ^ swapped;
        char *command = trial->folder->sides[side].name;
        done = compare_options_prepare(trial->options, trial->runner, side, error) &&
               runner_record(trial->runner, command, SHELL_COMMAND(command), paths[side],
                             &elapsed[side], error);
    }
    if (!done || runner_was_interrupted(trial->runner)) {
        g_unlink(before);
        g_unlink(after);
        return done;
    }
    for (enum side side = BEFORE; side < SIDES; side++)
        g_array_append_val(trial->folder->sides[side].elapsed, elapsed[side]);
    trial->pairs++;
    return trial->folder->is_temporary || run_folder_write(trial->folder, error);
}

static bool take_look(struct trial *trial, GError **error)
{
    const uint64_t start = now_in_ns();
    if (!look_take(&trial->look, trial->options, trial->folder, error))
        return false;
    const uint64_t end = now_in_ns();
    trial->look_due = end + RUNS_PER_LOOK * (end - start);
    const struct comparison *first = trial->look.comparisons->pdata[0];
    if (trial->pairs >= PAIRS_MIN) {
        trial->elapsed = first->elapsed.judgement;
        trial->pairs_to_verdict =
            trial->look.progress == RUNS_UNDECIDED ? 0 : trial->pairs_to_verdict ?: trial->pairs;
    }
    return true;
}

// A command starts as a copy of memlens, and its time includes that of unmapping our pages. So a
// look gives its memory back before the next run.
static void drop_look(struct trial *trial)
{
    look_clear(&trial->look);
    malloc_trim(0);
}

// The look at the first pair finds any mistake in the options before much time is spent.
static bool look_is_due(const struct trial *trial)
{
    return !runner_was_interrupted(trial->runner) &&
           (trial->pairs == 1 ||
            (trial->pairs >= PAIRS_MIN && !trial->options->runs && now_in_ns() >= trial->look_due));
}

static bool is_over(const struct trial *trial)
{
    const struct compare_options *options = trial->options;
    const uint64_t time = now_in_ns() - trial->started;
    if (runner_was_interrupted(trial->runner) || trial->pairs == (options->runs ?: RUNS_MAX) ||
        (options->max_time && time >= options->max_time && trial->pairs))
        return true;
    if (options->runs || trial->pairs < PAIRS_MIN)
        return false;
    return time >= (options->max_time ?: DEFAULT_MAX_TIME) ||
           trial->look.progress == RUNS_DECIDED ||
           (trial->look.progress == RUNS_UNEXPLAINED &&
            trial->pairs >= EXPLAIN_FACTOR * trial->pairs_to_verdict);
}

// Afterwards `trial->look` covers every pair.
static bool make_runs(struct trial *trial, GError **error)
{
    if (!warm_up(trial, error))
        return false;
    while (!is_over(trial)) {
        drop_look(trial);
        if (!add_pair(trial, error) || (look_is_due(trial) && !take_look(trial, error)))
            return false;
        show_progress(trial);
    }
    if (!trial->pairs)
        return FAIL(error, ERROR_SYSTEM, "interrupted before both commands had run");
    // Ctrl-C during a look may have ended a helper process, and left the look without some names.
    const bool interrupted = runner_was_interrupted(trial->runner);
    trial->options->diff.request.can_add_runs = interrupted;
    return (trial->look.comparisons && !interrupted) || take_look(trial, error);
}

static bool compare_commands(struct compare_options *options, char *const commands[SIDES],
                             int *status, GError **error)
{
    if (options->folder && run_folder_exists(options->folder))
        return FAIL(error, ERROR_USAGE,
                    "the folder '%s' already has the runs of a comparison\n  remove it, or give "
                    "another folder",
                    options->folder);
    g_autoptr(runner_t) runner =
        runner_create(&options->record.request, options->shows_output, cli_say, error);
    g_autoptr(run_folder_t) folder = runner ? run_folder_create(options->folder, error) : NULL;
    if (!folder)
        return false;
    folder->sequential = !options->runs;
    for (enum side side = BEFORE; side < SIDES; side++)
        folder->sides[side].name = g_strdup(commands[side]);
    const uint64_t now = now_in_ns();
    struct trial trial = {options,
                          folder,
                          runner,
                          now,
                          .rewrites_line = cli_can_rewrite_line() && !options->shows_output,
                          .log_due = now + LOG_INTERVAL};
    bool done = make_runs(&trial, error);
    end_progress(&trial);
    if (done && runner_was_interrupted(runner))
        cli_say("interrupted, so this is the result so far");
    done = done && diff_print(&options->table, trial.look.comparisons, status, error);
    look_clear(&trial.look);
    return done;
}

int cli_compare(int argc, char **argv)
{
    g_auto(compare_options_t) options = {0};
    g_autoptr(GOptionContext) context = cli_context(
        "'OLD COMMAND' 'NEW COMMAND'",
        "Runs two shell commands in turn, until it is sure whether one is slower. Then it shows\n"
        "which functions account for that, and why.\n"
        "With --kernels it runs one benchmark, once in each boot. It exits with 5 if the old\n"
        "kernel is to be booted next, and with 6 for the new one.",
        "Examples:\n"
        "  memlens compare 'old/app input' 'new/app input'\n"
        "  memlens compare --fail-above 3% --max-time 300 old/benchmark new/benchmark\n"
        "  sudo memlens compare --kernels runs -- ./benchmark    # once after each boot\n");
    compare_options_add(&options, context, argv);
    g_autoptr(GError) error = NULL;
    int status = STATUS_DONE;
    if (!cli_parse(context, &argc, &argv, &error) ||
        !compare_options_finish(&options, argv, &error) ||
        !(options.kernels ? compare_kernels(&options, argv, &status, &error)
                          : compare_commands(&options, argv, &status, &error)))
        return cli_fail(error);
    return status;
}
