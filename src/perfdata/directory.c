#include "perfdata/directory.h"

#include "base/files.h"
#include "base/order.h"
#include "memlens/error.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#define PART_PREFIX "data."
#define PARTS_MAX 8192 // As many as Linux can have CPUs.

struct part {
    uint32_t number;
    int fd;
    struct stream *stream;
    enum stream_status status;
    struct run next;
    uint64_t time; // The latest in `next`, or in any run before it.
};

struct directory {
    GArray *parts;
    GSequence *waiting; // The parts that have a next run, the earliest first.
    guint started;      // How many parts have been asked for their first run.
    struct part *last;  // The caller has its `next`.
    uint64_t position, size;
};

static int compare_numbers(const void *left, const void *right)
{
    return ORDER(((const struct part *)left)->number, ((const struct part *)right)->number);
}

static int compare_times(const void *left, const void *right, G_GNUC_UNUSED void *unused)
{
    const struct part *a = left, *b = right;
    return ORDER(a->time, b->time) ?: compare_numbers(a, b);
}

static void part_clear(void *pointer)
{
    const struct part *part = pointer;
    stream_destroy(part->stream);
    close(part->fd);
}

static bool add_part(struct directory *directory, const char *folder, const char *name,
                     GError **error)
{
    guint64 number;
    if (!g_str_has_prefix(name, PART_PREFIX) ||
        !g_ascii_string_to_unsigned(name + strlen(PART_PREFIX), 10, 0, UINT32_MAX, &number, NULL))
        return true;
    if (directory->parts->len == PARTS_MAX)
        return FAIL(error, ERROR_LIMIT, "it has more than %d files", PARTS_MAX);
    g_autofree char *path = g_build_filename(folder, name, NULL);
    const int fd = file_open_regular(path, 0);
    if (fd < 0)
        return FAIL(error, ERROR_SYSTEM, "cannot open its file %s: %s", name, g_strerror(errno));
    struct stat status;
    directory->size += fstat(fd, &status) == 0 ? (uint64_t)status.st_size : 0;
    // It is read and not mapped, since hundreds of mapped windows would take gigabytes.
    const struct part part = {(uint32_t)number, fd,
                              stream_create(&(struct input){fd, .limit = TO_END_OF_FILE})};
    g_array_append_val(directory->parts, part);
    return true;
}

struct directory *directory_open(const char *path, GError **error)
{
    g_autoptr(GDir) listing = g_dir_open(path, 0, error);
    if (!listing)
        return NULL;
    g_autoptr(directory_t) directory = g_new(struct directory, 1);
    *directory =
        (struct directory){g_array_new(false, false, sizeof(struct part)), g_sequence_new(NULL)};
    g_array_set_clear_func(directory->parts, part_clear);
    for (const char *name; (name = g_dir_read_name(listing));) {
        if (!add_part(directory, path, name, error))
            return NULL;
    }
    if (!directory->parts->len) {
        g_set_error(error, MEMLENS_ERROR, ERROR_FORMAT,
                    "its samples are in files such as data.0, which are missing\n"
                    "  copy the whole directory that perf record --threads wrote");
        return NULL;
    }
    g_array_sort(directory->parts, compare_numbers);
    return g_steal_pointer(&directory);
}

void directory_destroy(struct directory *directory)
{
    g_sequence_free(directory->waiting);
    g_array_unref(directory->parts);
    g_free(directory);
}

// A run waits for its last sample's time, so that each mapping is known before any later sample.
static bool advance(struct directory *directory, struct part *part,
                    const struct sample_parser *parser, GError **error)
{
    part->status = stream_next(part->stream, sample_parser_time_offset(parser), &part->next, error);
    if (part->status != STREAM_RUN)
        return part->status != STREAM_FAILED;
    const uint32_t type = record_header(part->next.bytes).type;
    const uint64_t time = type == PERF_RECORD_SAMPLE || type >= RECORD_ATTR
                              ? part->next.latest
                              : sample_parser_trailer_time(parser, part->next.bytes);
    part->time = MAX(part->time, time);
    g_sequence_insert_sorted(directory->waiting, part, compare_times, NULL);
    return true;
}

enum stream_status directory_next(struct directory *directory, const struct sample_parser *parser,
                                  struct run *run, GError **error)
{
    while (directory->started < directory->parts->len) {
        if (!advance(directory, &g_array_index(directory->parts, struct part, directory->started++),
                     parser, error))
            return STREAM_FAILED;
    }
    if (directory->last && !advance(directory, g_steal_pointer(&directory->last), parser, error))
        return STREAM_FAILED;
    if (g_sequence_is_empty(directory->waiting))
        return STREAM_END;
    GSequenceIter *first = g_sequence_get_begin_iter(directory->waiting);
    directory->last = g_sequence_get(first);
    g_sequence_remove(first);
    *run = directory->last->next;
    run->position = directory->position;
    directory->position += run->size;
    return STREAM_RUN;
}

uint64_t directory_size(const struct directory *directory)
{
    return directory->size;
}

uint64_t directory_consumed(const struct directory *directory)
{
    uint64_t consumed = 0;
    for (guint i = 0; i < directory->parts->len; i++)
        consumed += stream_consumed(g_array_index(directory->parts, struct part, i).stream);
    return consumed;
}

bool directory_is_whole(const struct directory *directory, struct recording *recording)
{
    const guint before = recording->warnings->len;
    uint32_t expected = 0;
    for (guint i = 0; i < directory->parts->len; i++) {
        const struct part *part = &g_array_index(directory->parts, struct part, i);
        if (part->number > expected)
            recording_warn(recording,
                           "The recording lacks its file " PART_PREFIX
                           "%u. The report covers the other files.",
                           expected);
        expected = part->number + 1;
        if (part->status != STREAM_END)
            recording_warn(recording,
                           "The recording's file " PART_PREFIX "%u is %s after byte %" PRIu64
                           ". The report covers what is whole.",
                           part->number, part->status == STREAM_CUT ? "cut short" : "damaged",
                           stream_consumed(part->stream));
    }
    return recording->warnings->len == before;
}
