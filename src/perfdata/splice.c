#include "perfdata/splice.h"

#include "memlens/error.h"
#include "perfdata/bytes.h"
#include "perfdata/directory.h"
#include "perfdata/extension.h"
#include "perfdata/packer.h"

#include <errno.h>
#include <sys/sendfile.h>
#include <unistd.h>

#define COPY_STEP (1 << 30)
#define WAITING_MAX (1 << 20)

// `size` bytes are put in before the byte of the input at `at`. For bytes that are taken out,
// `size` is negative, modulo 2^64.
struct insertion {
    uint64_t at, size;
};

struct splice {
    int in, out;
    struct insertion attachments; // At the start of the data.
    struct insertion records;     // At its end: what numbered files add, and compression saves.
    struct insertion feature;     // In the table of features: the entry that tells of compression.
    ZSTD_CCtx *packer;            // NULL unless the records are to be compressed.
    GByteArray *waiting;          // Records for the packer.
    uint64_t since_round;         // The bytes written since the last end of a round.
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
           (offset >= splice->records.at ? splice->records.size : 0) +
           (offset >= splice->feature.at ? splice->feature.size : 0);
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
    if (splice->feature.size) {
        const struct file_section section = {(uint64_t)lseek(splice->out, 0, SEEK_END),
                                             sizeof packer_feature};
        header.features[0] |= UINT64_C(1) << FEATURE_COMPRESSED;
        done =
            done && put(splice, packer_feature, sizeof packer_feature) &&
            pwrite(splice->out, &section, sizeof section,
                   (off_t)(moved(splice, splice->feature.at) - sizeof section)) == sizeof section;
    }
    header.attrs.offset = moved(splice, header.attrs.offset);
    header.data.size += header.data.size ? splice->attachments.size + splice->records.size : 0;
    return done && pwrite(splice->out, &header, sizeof header, 0) == sizeof header;
}

static bool put_records(struct splice *splice, const void *bytes, size_t size)
{
    splice->records.size += size;
    splice->since_round += size;
    return put(splice, bytes, size);
}

static bool put_waiting(struct splice *splice)
{
    g_autoptr(GByteArray) packed = g_byte_array_new();
    const bool done =
        packer_pack(splice->packer, splice->waiting->data, splice->waiting->len, packed);
    g_byte_array_set_size(splice->waiting, 0);
    return done && put_records(splice, packed->data, packed->len);
}

// Only the kernel's records are compressed, as in perf.
static bool put_run(struct splice *splice, const struct run *run)
{
    const uint32_t type = record_header(run->bytes).type;
    if (type == RECORD_AUXTRACE ||
        type == RECORD_TRACING_DATA) // The stream has skipped their data.
        return true;
    if (!splice->packer)
        return put_records(splice, run->bytes, run->size);
    if (type < RECORD_ATTR) {
        bytes_add(splice->waiting, run->bytes, run->size);
        return splice->waiting->len < WAITING_MAX || put_waiting(splice);
    }
    g_autofree uint8_t *copy = g_memdup2(run->bytes, run->size);
    bool done = put_waiting(splice);
    extension_move_end(copy, splice->since_round);
    done = done && put_records(splice, copy, run->size);
    if (type == RECORD_FINISHED_ROUND)
        splice->since_round = 0;
    return done;
}

static bool compress_data(struct splice *splice, const struct input *input)
{
    struct stream *stream = stream_create(input);
    enum stream_status status = STREAM_FAILED;
    bool done = lseek(input->fd, (off_t)input->offset, SEEK_SET) >= 0;
    for (struct run run; done && (status = stream_next(stream, 0, &run, NULL)) == STREAM_RUN;)
        done = put_run(splice, &run);
    stream_destroy(stream);
    splice->records.size -= input->present;
    return done && status == STREAM_END;
}

// Each file has a zstd stream of its own, so the records are copied unpacked.
static bool put_directory(struct splice *splice, struct directory *directory,
                          const struct sample_parser *parser)
{
    enum stream_status status;
    for (struct run run; (status = directory_next(directory, parser, &run, NULL)) == STREAM_RUN;) {
        // Rounds are of one file only.
        if (record_header(run.bytes).type != RECORD_FINISHED_ROUND && !put_run(splice, &run))
            return false;
    }
    return status == STREAM_END;
}

// A pipe has no table of features, but a record for each.
static bool put_feature_record(struct splice *splice)
{
    g_autoptr(GByteArray) record = g_byte_array_new();
    const size_t position = bytes_begin_record(record, RECORD_FEATURE, 0);
    bytes_add_u64(record, FEATURE_COMPRESSED);
    bytes_add_padded(record, packer_feature, sizeof packer_feature);
    bytes_end_record(record, position);
    return put_records(splice, record->data, record->len);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(ZSTD_CCtx, ZSTD_freeCCtx)

static bool copy_input(const struct input *input, const struct sample_parser *parser, int out,
                       const GByteArray *attachments, bool compress, GError **error)
{
    g_autoptr(directory_t) directory = NULL;
    if (input->directory && !(directory = directory_open(input->directory, error)))
        return false;
    const uint64_t start = input->offset, end = start + input->present;
    g_autoptr(ZSTD_CCtx) packer = compress ? ZSTD_createCCtx() : NULL;
    g_autoptr(GByteArray) waiting = g_byte_array_new();
    struct splice splice = {input->fd, out,    {start, attachments->len}, {end}, {end},
                            packer,    waiting};
    struct file_header header = {0};
    errno = ENOSPC; // A short write sets none.
    bool done = pread(splice.in, &header, sizeof header, 0) >= PIPE_HEADER_SIZE;
    const bool piped = header.size == PIPE_HEADER_SIZE;
    if (compress && !piped && !has_feature(&header, FEATURE_COMPRESSED))
        splice.feature = (struct insertion){feature_entry(&header, FEATURE_COMPRESSED),
                                            sizeof(struct file_section)};
    done = done && copy_until(&splice, 0, start) &&
           put(&splice, attachments->data, attachments->len) &&
           (!compress || !piped || put_feature_record(&splice)) &&
           (compress ? compress_data(&splice, input) : copy_until(&splice, start, end)) &&
           (!directory || put_directory(&splice, directory, parser)) &&
           (!compress || put_waiting(&splice)) && copy_until(&splice, end, splice.feature.at) &&
           put(&splice, &(struct file_section){0}, splice.feature.size) &&
           copy_until(&splice, splice.feature.at, INT64_MAX) &&
           (piped || move_sections(&splice, header));
    return done || FAIL(error, ERROR_SYSTEM, "%s", g_strerror(errno));
}

bool splice_attachments(const char *path, int out, const GByteArray *attachments, bool compress,
                        GError **error)
{
    g_autoptr(recording_t) recording = recording_create();
    struct sample_parser *parser = sample_parser_create(recording);
    struct features *features = features_create(recording, parser);
    struct input input;
    bool done = input_open(path, parser, features, &input, error);
    if (done) {
        done = copy_input(&input, parser, out, attachments, compress, error);
        input_close(&input);
    }
    features_destroy(features);
    sample_parser_destroy(parser);
    if (!done)
        g_prefix_error(error, "cannot copy %s: ", path);
    return done;
}
