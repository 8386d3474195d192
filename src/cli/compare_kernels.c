#include "cli/compare_kernels.h"

#include "base/destination.h"
#include "base/files.h"
#include "cli/archive.h"
#include "cli/cli.h"
#include "memlens/error.h"
#include "symbolize/local_files.h"

#include <glib/gstdio.h>
#include <sys/utsname.h>

#define BOOTS_MAX 10       // Of each kernel. After so many, the verdict stands as it is.
#define BOOTS_TO_EXPLAIN 3 // With fewer, a change that no row accounts for asks for more.
#define BOOT_ID_SIZE_MAX 64

static const char *const side_names[SIDES] = {"old", "new"};

// The running kernel.
struct boot {
    char *build_id, *id;
    struct utsname names;
};

static void boot_clear(struct boot *boot)
{
    g_free(boot->build_id);
    g_free(boot->id);
}
typedef struct boot boot_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(boot_t, boot_clear)

static bool boot_identify(struct boot *boot, GError **error)
{
    struct build_id build_id;
    g_autoptr(GBytes) id =
        file_read_regular("/proc/sys/kernel/random/boot_id", 0, BOOT_ID_SIZE_MAX);
    if (!id || !build_id_of_note_file("/sys/kernel/notes", &build_id))
        return FAIL(error, ERROR_UNSUPPORTED,
                    "cannot tell which kernel is running\n"
                    "  that takes /sys/kernel/notes and /proc/sys/kernel/random/boot_id");
    boot->build_id = build_id_text(&build_id);
    boot->id = g_strchomp(g_strdup(g_bytes_get_data(id, NULL)));
    uname(&boot->names);
    return true;
}

// The runs in a folder must all do the same work.
static struct run_folder *open_folder(const struct compare_options *options, const char *benchmark,
                                      GError **error)
{
    const char *path = options->kernels;
    const bool is_new = !run_folder_exists(path);
    g_autoptr(run_folder_t) folder =
        is_new ? run_folder_create(path, error) : run_folder_read(path, error);
    if (!folder)
        return NULL;
    if (is_new)
        folder->benchmark = g_strdup(benchmark);
    folder->sequential |= !options->runs;
    if (g_strcmp0(folder->benchmark, benchmark) == 0)
        return g_steal_pointer(&folder);
    g_set_error(error, MEMLENS_ERROR, ERROR_USAGE,
                "the folder '%s' holds runs of another benchmark, '%s'\n  give another folder",
                path, folder->benchmark ?: folder->sides[BEFORE].name);
    return NULL;
}

// The first kernel that is seen is the old one, and the second is the new one.
static bool find_side(struct run_folder *folder, const struct boot *boot, enum side *side,
                      GError **error)
{
    for (*side = BEFORE; *side < SIDES; ++*side) {
        struct run_side *each = &folder->sides[*side];
        if (!each->name) {
            each->name = g_strdup_printf("%s, build %.12s", boot->names.release, boot->build_id);
            each->build_id = g_strdup(boot->build_id);
        }
        if (g_str_equal(each->build_id, boot->build_id))
            return true;
    }
    return FAIL(error, ERROR_SYSTEM,
                "this kernel, %s, build %.12s, is neither of the two that '%s' compares\n"
                "  old: %s\n  new: %s",
                boot->names.release, boot->build_id, folder->path, folder->sides[BEFORE].name,
                folder->sides[AFTER].name);
}

static bool record(const struct compare_options *options, enum side side, const char *name,
                   char **benchmark, const char *path, uint64_t *elapsed, GError **error)
{
    g_autoptr(runner_t) runner =
        runner_create(&options->record.request, options->shows_output, cli_say, error);
    bool done = runner != NULL;
    for (uint64_t run = 0; done && run <= options->warmups; run++)
        done =
            compare_options_prepare(options, runner, side, error) &&
            (run < options->warmups ? runner_run(runner, name, benchmark, error)
                                    : runner_record(runner, name, benchmark, path, elapsed, error));
    return done && (!runner_was_interrupted(runner) ||
                    FAIL(error, ERROR_SYSTEM, "interrupted, so this boot's run does not count"));
}

// The archive has the samples of memlens too, but what those lack is of no concern to a comparison.
static bool warn_of_run(const char *archive, GError **error)
{
    struct view view = {.request.filter.omits_recorder = true};
    keys_add(&view.request.keys, "line", NULL);
    g_autoptr(session_t) session = view_session(&view, (const char *[]){archive, NULL}, error);
    view_end_progress(&view);
    if (session)
        archive_warn(session);
    return session != NULL;
}

// An archive needs no vmlinux, which the next build may overwrite.
static bool add_run(struct compare_options *options, struct run_folder *folder, enum side side,
                    char **benchmark, GError **error)
{
    GArray *runs = folder->sides[side].elapsed;
    if (runs->len == RUNS_MAX)
        return FAIL(error, ERROR_LIMIT, "%s has %d runs of this kernel, and can take no more",
                    folder->path, RUNS_MAX);
    g_autofree char *path = run_folder_recording(folder, side, runs->len),
                    *parent = g_path_get_dirname(path),
                    *recording = g_strconcat(path, ".data", NULL);
    struct view view = {.request.symbols = options->table.view.request.symbols, .output = path};
    uint64_t elapsed;
    const bool done =
        destination_make_folder(parent, error) &&
        record(options, side, folder->benchmark, benchmark, recording, &elapsed, error) &&
        archive_write(&view, recording, options->record.compress, false, error) &&
        warn_of_run(path, error);
    g_unlink(recording);
    if (done)
        g_array_append_val(runs, elapsed);
    return done;
}

// The kernel with fewer runs is next. A tie goes to the running one, which gives the order old,
// new, new, old. A steady drift cancels out in that.
static int ask_for_boot(const struct run_folder *folder, enum side running)
{
    const struct design design = run_folder_design(folder);
    const enum side other = running == BEFORE ? AFTER : BEFORE,
                    next = design.runs[other] < design.runs[running] ? other : running;
    const char *name = folder->sides[next].name;
    g_autofree char *line = g_strdup_printf(
        "runs so far: %zu old, %zu new. Next, %s the %s kernel%s%s%s, and run this command again",
        design.runs[BEFORE], design.runs[AFTER], next == running ? "reboot into" : "boot",
        side_names[next], name ? " (" : "", name ?: "", name ? ")" : "");
    cli_say(line);
    return next == BEFORE ? STATUS_BOOT_OLD : STATUS_BOOT_NEW;
}

bool compare_kernels(struct compare_options *options, char **benchmark, int *status, GError **error)
{
    g_auto(boot_t) boot = {0};
    g_autofree char *words = g_strjoinv(" ", benchmark), *name = g_utf8_make_valid(words, -1);
    g_autoptr(run_folder_t) folder =
        boot_identify(&boot, error) ? open_folder(options, name, error) : NULL;
    enum side side;
    if (!folder || !find_side(folder, &boot, &side, error))
        return false;
    // Runs of one boot share its luck, such as where the kernel's data happens to lie.
    if (g_strcmp0(folder->last_boot, boot.id) == 0) {
        cli_say("the benchmark already ran in this boot, so it was not run again");
    } else {
        g_free(folder->last_boot);
        folder->last_boot = g_strdup(boot.id);
        if (!add_run(options, folder, side, benchmark, error) || !run_folder_write(folder, error))
            return false;
        // Other formats carry the warnings with them, and so must have them all.
        options->diff.request.omits_run_warnings = options->table.format == FORMAT_TEXT;
    }
    const struct design design = run_folder_design(folder);
    const size_t boots = MIN(design.runs[BEFORE], design.runs[AFTER]);
    const bool can_add_runs = boots < (options->runs ?: BOOTS_MAX);
    options->diff.request.can_add_runs = can_add_runs;
    g_auto(look_t) look = {0};
    // These name the running kernel's files, and the archives have all that is needed of them.
    g_clear_pointer(&options->table.view.request.symbols.vmlinux, g_strfreev);
    g_clear_pointer(&options->table.view.request.symbols.kallsyms, g_strfreev);
    if (boots && !(look_take(&look, options, folder, error) &&
                   diff_print(&options->table, look.comparisons, status, error)))
        return false;
    if (can_add_runs && (options->runs || look.progress == RUNS_UNDECIDED ||
                         (look.progress == RUNS_UNEXPLAINED && boots < BOOTS_TO_EXPLAIN)))
        *status = ask_for_boot(folder, side);
    else
        cli_say("the comparison is complete, and needs no more boots");
    return true;
}
