#include "perfdata/reader.h"

#include "base/text.h"
#include "memlens/error.h"
#include "perfdata/directory.h"
#include "perfdata/extension.h"
#include "perfdata/throttling.h"

#include <fcntl.h>
#include <inttypes.h>

#define PROGRESS_STEP (8 << 20)

struct reader {
    struct recording *recording;
    const struct visitor *visitor;
    struct input input;
    struct stream *stream;
    struct directory *directory; // Or NULL. Its records follow those of the stream.
    uint64_t shown;              // The position at which progress was last shown.
    struct ordered_events *queue;
    GByteArray *attachment; // The parts so far of one that spans records.
    guint events_completed;
    bool ended; // By our own last record.
    uint64_t damaged_sideband;
    GArray *throttles;
    // perf repeats the losses of the rings at the end of a file, from the events' own counters.
    uint64_t lost_in_rings, lost_by_counters, lost_in_hardware;
};

static void read_feature(struct reader *reader, const uint8_t *record)
{
    struct cursor cursor = cursor_in_record(record);
    const uint64_t feature = cursor_u64(&cursor);
    // Names must stay as they are once samples have been given to their events.
    if (!reader->events_completed && !features_read(reader->recording, feature, cursor))
        reader->input.features_lost = true;
}

static bool read_extension(struct reader *reader, const uint8_t *record, GError **error)
{
    struct extension extension = extension_of(record);
    if (!extension_read(extension, reader->recording, reader->attachment, error))
        return false;
    reader->ended = extension.kind == EXTENSION_END;
    struct logged_allocs *allocs = &reader->recording->allocs;
    if (extension.kind == EXTENSION_MANIFEST && allocs->logged && allocs->fd < 0 &&
        reader->input.present) {
        allocs->fd = fcntl(reader->input.fd, F_DUPFD_CLOEXEC, 0);
        allocs->offset = reader->input.offset;
        allocs->size = reader->input.present;
    }
    for (struct mark mark;
         extension.kind == EXTENSION_MARKS && cursor_left(&extension.payload) >= sizeof mark;) {
        cursor_copy(&extension.payload, &mark, sizeof mark);
        reader->visitor->mark(reader->visitor->context, &mark);
    }
    return true;
}

static bool read_sideband(struct reader *reader, const struct run *run, GError **error)
{
    struct sideband sideband;
    if (!sideband_parse(run->bytes, &sideband)) {
        reader->damaged_sideband++;
        return true;
    }
    sideband.timestamp = sample_parser_timed(reader->input.parser)
                             ? sample_parser_trailer_time(reader->input.parser, run->bytes)
                             : run->position;
    return ordered_events_add_sideband(reader->queue, &sideband, error);
}

static void read_loss(struct reader *reader, const uint8_t *record)
{
    const struct perf_event_header header = record_header(record);
    struct cursor cursor = cursor_in_record(record);
    if (header.type == PERF_RECORD_LOST) {
        cursor_u64(&cursor);
        reader->lost_in_rings += cursor_u64(&cursor);
    } else if (!(header.misc & MISC_LOST_SAMPLES_FILTER)) {
        // The kernel's records have a time, and those that perf adds have none.
        const bool from_kernel = sample_parser_trailer_time(reader->input.parser, record) != 0;
        *(from_kernel ? &reader->lost_in_hardware : &reader->lost_by_counters) +=
            cursor_u64(&cursor);
    }
    reader->recording->lost =
        MAX(reader->lost_in_rings, reader->lost_by_counters) + reader->lost_in_hardware;
}

static void complete_events(struct reader *reader)
{
    if (reader->events_completed < reader->recording->events->len)
        features_complete_events(reader->recording);
    reader->events_completed = reader->recording->events->len;
}

static bool read_run(struct reader *reader, const struct run *run, GError **error)
{
    const uint32_t type = record_header(run->bytes).type;
    const struct visitor *visitor = reader->visitor;
    if (type >= RECORD_ATTR && type != RECORD_FINISHED_ROUND &&
        !extension_is_periodic(run->bytes) && !visitor->wait(visitor->context, error))
        return false;
    switch (type) {
    case PERF_RECORD_SAMPLE:
        complete_events(reader);
        return ordered_events_add_samples(reader->queue, run, error);
    case RECORD_CALLCHAIN_DEFERRED:
        ordered_events_add_chain(reader->queue, run);
        return true;
    case RECORD_FINISHED_ROUND: {
        if (reader->directory) // A round of one file says nothing of the others.
            return true;
        uint64_t horizon;
        if (!ordered_events_end_round(reader->queue, &horizon, error))
            return false;
        reader->ended = !visitor->round(visitor->context, horizon);
        return true;
    }
    case RECORD_ATTR:
        if (!sample_parser_read_attr(reader->input.parser, run->bytes, error))
            return false;
        if (reader->events_completed)
            complete_events(reader);
        return true;
    case RECORD_EXTENSION:
        return read_extension(reader, run->bytes, error);
    case RECORD_FEATURE:
        read_feature(reader, run->bytes);
        return true;
    case RECORD_BUILD_ID:
        features_read_build_id(reader->recording, run->bytes);
        return true;
    case RECORD_EVENT_UPDATE:
        features_read_event_update(reader->input.parser, run->bytes);
        return true;
    case PERF_RECORD_LOST:
    case PERF_RECORD_LOST_SAMPLES:
        read_loss(reader, run->bytes);
        return true;
    case PERF_RECORD_THROTTLE:
    case PERF_RECORD_UNTHROTTLE:
        reader->recording->throttles += type == PERF_RECORD_THROTTLE;
        throttling_add(reader->throttles, run->bytes);
        return true;
    default:
        return !sideband_is_record_type(type) || read_sideband(reader, run, error);
    }
}

static void judge_ending(struct reader *reader, enum stream_status status)
{
    struct recording *recording = reader->recording;
    const uint64_t consumed = stream_consumed(reader->stream);
    const uint64_t offset = reader->input.offset + consumed;
    const bool cut_short = consumed < reader->input.promised && !reader->ended;
    if (status == STREAM_DAMAGED)
        recording_warn(recording,
                       "The recording is damaged at byte %" PRIu64
                       ". The report covers what stands before that.",
                       offset);
    else if (!cut_short && (reader->input.unfinished || (recording->backend && !reader->ended)))
        recording_warn(recording, "The recording is unfinished: its recorder was killed, ran out "
                                  "of disk or is still running. The report covers what is whole.");
    else if (cut_short || status == STREAM_CUT)
        recording_warn(recording,
                       "The recording is cut short after byte %" PRIu64
                       ". The report covers what is whole.",
                       offset);
    else if (reader->input.features_lost)
        recording_warn(recording, "The recording's description of its machine and files is cut "
                                  "short or damaged. Its samples are whole.");
    else
        recording->complete = true;

    if (reader->directory && !directory_is_whole(reader->directory, recording))
        recording->complete = false;
    if (reader->damaged_sideband)
        recording_warn(recording, "%" PRIu64 " damaged mapping or process records were skipped.",
                       reader->damaged_sideband);
}

static void show_progress(struct reader *reader, const struct run *run)
{
    if (run->position - reader->shown < PROGRESS_STEP)
        return;
    reader->shown = run->position;
    reader->visitor->progress(reader->visitor->context,
                              stream_consumed(reader->stream) +
                                  (reader->directory ? directory_consumed(reader->directory) : 0),
                              reader->recording->size);
}

// `position` is where the stream has ended.
static bool read_directory(struct reader *reader, uint64_t position, GError **error)
{
    enum stream_status status;
    struct run run;
    while ((status = directory_next(reader->directory, reader->input.parser, &run, error)) ==
           STREAM_RUN) {
        run.position += position;
        if (!read_run(reader, &run, error))
            return false;
        show_progress(reader, &run);
    }
    return status == STREAM_END;
}

static bool read_records(struct reader *reader, GError **error)
{
    enum stream_status status = STREAM_END;
    uint64_t position = 0;
    struct run run;
    while (!reader->ended &&
           (status = stream_next(reader->stream, sample_parser_time_offset(reader->input.parser),
                                 &run, error)) == STREAM_RUN) {
        if (!read_run(reader, &run, error))
            return false;
        position = run.position + run.size;
        show_progress(reader, &run);
    }
    if (status == STREAM_FAILED || (reader->directory && !read_directory(reader, position, error)))
        return false;
    if (!reader->recording->events->len)
        return FAIL(error, ERROR_FORMAT, "it ends before it says what was sampled");

    complete_events(reader);
    reader->recording->throttled_time = throttling_time(reader->throttles);
    judge_ending(reader, status);
    return ordered_events_finish(reader->queue, error);
}

// The count is final only once the visitor has parsed every sample.
static void warn_of_unreadable(struct recording *recording)
{
    if (!recording->unreadable)
        return;
    uint64_t unknown = 0;
    for (guint i = 0; i < recording->events->len; i++)
        unknown |= ((const struct event *)recording->events->pdata[i])->attr.sample_type &
                   UNKNOWN_SAMPLE_FIELDS;
    g_autofree char *cause =
        unknown ? g_strdup_printf(
                      "They have fields that this version does not know (sample_type 0x%" PRIx64
                      "). Use a newer memlens, or record without those fields.",
                      unknown)
                : g_strdup("They do not fit the layout of any event: the file is damaged, or needs "
                           "a newer memlens.");
    recording_warn(recording,
                   "%" PRIu64 " of %" PRIu64 " samples cannot be read, and are left out. %s",
                   recording->unreadable, recording->samples, cause);
}

static bool read_input(struct reader *reader, GError **error)
{
    struct recording *recording = reader->recording;
    const struct input *input = &reader->input;
    if (input->directory && !(reader->directory = directory_open(input->directory, error)))
        return false;
    recording->size = input->present + (reader->directory ? directory_size(reader->directory) : 0);
    recording->modified = input->modified;
    extension_read_closing(input->fd, (struct file_section){input->offset, input->present},
                           recording);
    reader->stream = stream_create(input);
    reader->queue = ordered_events_create(recording, reader->input.parser, reader->visitor);
    bool done = read_records(reader, error);
    done = reader->visitor->wait(reader->visitor->context, done ? error : NULL) && done;
    sentences_add_all(recording->warnings, recording->allocs.warnings);
    warn_of_unreadable(recording);
    ordered_events_destroy(reader->queue);
    stream_destroy(reader->stream);
    g_clear_pointer(&reader->directory, directory_destroy);
    return done;
}

bool reader_read(const char *path, struct recording *recording, const struct visitor *visitor,
                 GError **error)
{
    g_autoptr(GByteArray) attachment = g_byte_array_new();
    g_autoptr(GArray) throttles = throttling_create();
    struct reader reader = {.recording = recording,
                            .visitor = visitor,
                            .attachment = attachment,
                            .throttles = throttles};
    bool done = input_open(path, recording, &reader.input, error);
    if (done) {
        done = read_input(&reader, error);
        input_close(&reader.input);
    }
    if (!done)
        g_prefix_error(error, "cannot read %s: ", g_str_equal(path, "-") ? "standard input" : path);
    return done;
}
