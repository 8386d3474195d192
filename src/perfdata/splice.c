#include "perfdata/splice.h"

#include "memlens/error.h"
#include "perfdata/directory.h"

#include <errno.h>
#include <sys/sendfile.h>
#include <unistd.h>

#define COPY_STEP (1 << 30)

// `size` bytes are put in before the byte of the input at `at`.
struct insertion {
    uint64_t at, size;
};

struct splice {
    int in, out;
    struct insertion attachments; // At the start of the data.
    struct insertion directory;   // At its end: the records of the numbered files.
};

static bool copy_until(const struct splice *splice, uint64_t start, uint64_t end)
{
    off_t offset = (off_t)start;
    ssize_t count = 1;
    while (count > 0 && (uint64_t)offset < end)
        count = sendfile(splice->out, splice->in, &offset,
                         (size_t)MIN(end - (uint64_t)offset, COPY_STEP));
    return count >= 0;
}

static bool put(const struct splice *splice, const void *bytes, size_t size)
{
    return write(splice->out, bytes, size) == (ssize_t)size;
}

static uint64_t moved(const struct splice *splice, uint64_t offset)
{
    return offset + (offset >= splice->attachments.at ? splice->attachments.size : 0) +
           (offset >= splice->directory.at ? splice->directory.size : 0);
}

// Corrects the file_section that stood at `offset`, unless the file was cut before it. If `word` is
// not NULL, it replaces the first of the section.
static bool move_section(const struct splice *splice, uint64_t offset, const uint64_t *word)
{
    struct file_section section;
    if (pread(splice->in, &section, sizeof section, (off_t)offset) != sizeof section)
        return true;
    section.offset = moved(splice, section.offset);
    return pwrite(splice->out, &section, sizeof section, (off_t)moved(splice, offset)) ==
               sizeof section &&
           (!word || section.offset >= (uint64_t)lseek(splice->out, 0, SEEK_END) ||
            pwrite(splice->out, word, sizeof *word, (off_t)section.offset) == sizeof *word);
}

static bool move_sections(const struct splice *splice, struct file_header header)
{
    bool done = true;
    for (uint64_t end = header.attr_size; done && end <= header.attrs.size; end += header.attr_size)
        done = move_section(splice, header.attrs.offset + end - sizeof(struct file_section), NULL);
    for (unsigned bit = 0; done && header.data.size && bit < FEATURE_BITS; bit++) {
        if (has_feature(&header, bit))
            done = move_section(splice, feature_entry(&header, bit),
                                bit == FEATURE_DIR_FORMAT ? &(uint64_t){DIR_SINGLE_FILE} : NULL);
    }
    header.attrs.offset = moved(splice, header.attrs.offset);
    header.data.size += header.data.size ? splice->attachments.size + splice->directory.size : 0;
    return done && pwrite(splice->out, &header, sizeof header, 0) == sizeof header;
}

// Each file has a zstd stream of its own, so the records are copied unpacked.
static bool put_directory(struct splice *splice, struct directory *directory,
                          const struct sample_parser *parser)
{
    enum stream_status status;
    for (struct run run; (status = directory_next(directory, parser, &run, NULL)) == STREAM_RUN;) {
        const uint32_t type = record_header(run.bytes).type;
        // Rounds are of one file only, and the others would promise data that the stream has
        // skipped.
        if (type == RECORD_FINISHED_ROUND || type == RECORD_AUXTRACE || type == RECORD_TRACING_DATA)
            continue;
        if (!put(splice, run.bytes, run.size))
            return false;
        splice->directory.size += run.size;
    }
    return status == STREAM_END;
}

static bool copy_input(const struct input *input, const struct sample_parser *parser, int out,
                       const GByteArray *attachments, GError **error)
{
    g_autoptr(directory_t) directory = NULL;
    if (input->directory && !(directory = directory_open(input->directory, error)))
        return false;
    const uint64_t start = input->offset, end = start + input->present;
    struct splice splice = {input->fd, out, {start, attachments->len}, {end}};
    struct file_header header = {0};
    errno = ENOSPC; // A short write sets none.
    return (pread(splice.in, &header, sizeof header, 0) >= PIPE_HEADER_SIZE &&
            copy_until(&splice, 0, start) && put(&splice, attachments->data, attachments->len) &&
            copy_until(&splice, start, end) &&
            (!directory || put_directory(&splice, directory, parser)) &&
            copy_until(&splice, end, INT64_MAX) &&
            (header.size == PIPE_HEADER_SIZE || move_sections(&splice, header))) ||
           FAIL(error, ERROR_SYSTEM, "%s", g_strerror(errno));
}

bool splice_attachments(const char *path, int out, const GByteArray *attachments, GError **error)
{
    g_autoptr(recording_t) recording = recording_create();
    struct sample_parser *parser = sample_parser_create(recording);
    struct features *features = features_create(recording, parser);
    struct input input;
    bool done = input_open(path, parser, features, &input, error);
    if (done) {
        done = copy_input(&input, parser, out, attachments, error);
        input_close(&input);
    }
    features_destroy(features);
    sample_parser_destroy(parser);
    if (!done)
        g_prefix_error(error, "cannot copy %s: ", path);
    return done;
}
