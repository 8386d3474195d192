#include "compare/run_folder.h"

#include "base/destination.h"
#include "base/files.h"
#include "base/text.h"
#include "memlens/error.h"

#include <errno.h>
#include <glib/gstdio.h>

#define LIST_NAME "compare.json"
#define LIST_VERSION 1
#define LIST_SIZE_MAX (4 << 20)

static const char *const side_keys[SIDES] = {"old", "new"};

bool run_folder_exists(const char *path)
{
    g_autofree char *list = g_build_filename(path, LIST_NAME, NULL);
    return g_file_test(list, G_FILE_TEST_EXISTS);
}

static struct run_folder *empty_folder(char *path)
{
    struct run_folder *folder = g_new0(struct run_folder, 1);
    folder->path = path;
    for (enum side side = BEFORE; side < SIDES; side++)
        folder->sides[side].elapsed = g_array_new(false, false, sizeof(uint64_t));
    return folder;
}

struct run_folder *run_folder_create(const char *path, GError **error)
{
    char *made = !path                                  ? g_dir_make_tmp("memlens-XXXXXX", error)
                 : destination_make_folder(path, error) ? g_strdup(path)
                                                        : NULL;
    struct run_folder *folder = made ? empty_folder(made) : NULL;
    if (folder)
        folder->is_temporary = !path;
    return folder;
}

void run_folder_destroy(struct run_folder *folder)
{
    g_auto(GStrv) names = folder->is_temporary ? file_list(folder->path) : NULL;
    for (char **name = names; name && *name; name++) {
        g_autofree char *path = g_build_filename(folder->path, *name, NULL);
        g_unlink(path);
    }
    if (folder->is_temporary)
        g_rmdir(folder->path);
    for (enum side side = BEFORE; side < SIDES; side++) {
        g_free(folder->sides[side].name);
        g_free(folder->sides[side].build_id);
        g_array_unref(folder->sides[side].elapsed);
    }
    g_free(folder->benchmark);
    g_free(folder->last_boot);
    g_free(folder->path);
    g_free(folder);
}

// The build id becomes part of a path, so it must be nothing but hex digits.
static bool read_side(json_t *object, bool of_kernel, struct run_side *side)
{
    const char *name = NULL, *build_id = NULL;
    json_t *elapsed = NULL;
    if (json_unpack(object, "{s?s s?s so}", "name", &name, "build_id", &build_id, "elapsed",
                    &elapsed) != 0 ||
        !json_is_array(elapsed) || json_array_size(elapsed) > RUNS_MAX)
        return false;
    side->name = g_strdup(name);
    side->build_id = g_strdup(build_id);
    for (size_t run = 0; run < json_array_size(elapsed); run++) {
        const json_int_t ns = json_integer_value(json_array_get(elapsed, run));
        if (ns <= 0)
            return false;
        g_array_append_val(side->elapsed, (uint64_t){(uint64_t)ns});
    }
    if (!name)
        return of_kernel && !build_id && !side->elapsed->len;
    return of_kernel ? build_id && g_regex_match_simple("^[0-9a-f]+\\z", build_id, 0, 0)
                     : !build_id;
}

static bool read_list(json_t *list, struct run_folder *folder)
{
    const char *benchmark = NULL, *last_boot = NULL;
    json_t *sides[SIDES];
    int version, sequential;
    if (json_unpack(list, "{si sb s?s s?s so so}", "version", &version, "sequential", &sequential,
                    "benchmark", &benchmark, "last_boot", &last_boot, side_keys[BEFORE],
                    &sides[BEFORE], side_keys[AFTER], &sides[AFTER]) != 0)
        return false;
    folder->sequential = sequential;
    folder->benchmark = g_strdup(benchmark);
    folder->last_boot = g_strdup(last_boot);
    return version == LIST_VERSION && read_side(sides[BEFORE], benchmark, &folder->sides[BEFORE]) &&
           read_side(sides[AFTER], benchmark, &folder->sides[AFTER]) &&
           (benchmark || folder->sides[BEFORE].elapsed->len == folder->sides[AFTER].elapsed->len);
}

struct run_folder *run_folder_read(const char *path, GError **error)
{
    g_autofree char *name = g_build_filename(path, LIST_NAME, NULL);
    g_autoptr(GBytes) bytes = file_read_regular(name, 0, LIST_SIZE_MAX);
    if (!bytes) {
        g_set_error(error, MEMLENS_ERROR, ERROR_SYSTEM, "cannot read %s: %s", name,
                    g_strerror(errno));
        return NULL;
    }
    json_error_t fault;
    json_auto_t *list =
        json_loads(text_after_mark(UNCONST(g_bytes_get_data(bytes, NULL))), 0, &fault);
    g_autoptr(run_folder_t) folder = empty_folder(g_strdup(path));
    if (list && read_list(list, folder))
        return g_steal_pointer(&folder);
    g_set_error(error, MEMLENS_ERROR, ERROR_FORMAT,
                "%s is no list of runs that memlens can read: %s", name,
                list ? "it is damaged, or of a later version" : fault.text);
    return NULL;
}

static json_t *json_of_side(const struct run_side *side)
{
    json_t *elapsed = json_array();
    for (guint run = 0; run < side->elapsed->len; run++)
        json_array_append_new(
            elapsed, json_integer((json_int_t)g_array_index(side->elapsed, uint64_t, run)));
    return json_pack("{so* ss* so}", "name", side->name ? text_to_json(side->name) : NULL,
                     "build_id", side->build_id, "elapsed", elapsed);
}

bool run_folder_write(const struct run_folder *folder, GError **error)
{
    json_auto_t *list = json_pack(
        "{si sb so* ss* so so}", "version", LIST_VERSION, "sequential", folder->sequential,
        "benchmark", folder->benchmark ? text_to_json(folder->benchmark) : NULL, "last_boot",
        folder->last_boot, side_keys[BEFORE], json_of_side(&folder->sides[BEFORE]),
        side_keys[AFTER], json_of_side(&folder->sides[AFTER]));
    g_autofree char *text = json_dumps(list, JSON_INDENT(2)),
                    *path = g_build_filename(folder->path, LIST_NAME, NULL);
    return file_write(path, text, strlen(text), error);
}

// A boot lies between the runs of two kernels, so they have no more in common than any others.
struct design run_folder_design(const struct run_folder *folder)
{
    return (struct design){{folder->sides[BEFORE].elapsed->len, folder->sides[AFTER].elapsed->len},
                           .paired = !folder->benchmark,
                           .sequential = folder->sequential};
}

char *run_folder_recording(const struct run_folder *folder, enum side side, size_t run)
{
    g_autofree char *name =
        folder->benchmark ? g_strdup_printf("%s/%zu.archive", folder->sides[side].build_id, run + 1)
                          : g_strdup_printf("%s-%zu.data", side_keys[side], run + 1);
    return g_build_filename(folder->path, name, NULL);
}
