#include "perfdata/splice.h"

#include "base/output.h"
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
    const struct input *input;
    int out;
    const struct splice_filter *filter;
    struct insertion attachments; // At the start of the data.
    struct insertion records;     // At its end: by how much they have grown or shrunk.
    struct insertion feature;     // In the table of features: the entry that tells of compression.
    ZSTD_CCtx *packer;            // NULL unless the records are to be compressed.
    GByteArray *waiting;          // The kernel's records that are still to be written.
    uint64_t since_round;         // The bytes written since the last end of a round.
};

static bool copy_until(const struct splice *splice, uint64_t start, uint64_t end)
{
    off_t offset = (off_t)start;
    ssize_t count = 1;
    while (count > 0 && (uint64_t)offset < end)
        count = sendfile(splice->out, splice->input->fd, &offset,
                         (size_t)MIN(end - (uint64_t)offset, COPY_STEP));
    return count >= 0;
}

static uint64_t moved(const struct splice *splice, uint64_t offset)
{
    return offset + (offset >= splice->attachments.at ? splice->attachments.size : 0) +
           (offset >= splice->records.at ? splice->records.size : 0) +
           (offset >= splice->feature.at ? splice->feature.size : 0);
}

// Corrects the file_section that stood at `offset`, unless the file was cut before it, and writes
// it to `place` in the copy. `size` bytes replace the first of the section.
static bool move_section(const struct splice *splice, uint64_t offset, uint64_t place,
                         const void *bytes, size_t size)
{
    struct file_section section;
    if (pread(splice->input->fd, &section, sizeof section, (off_t)offset) != sizeof section)
        return true;
    section.offset = moved(splice, section.offset);
    return pwrite(splice->out, &section, sizeof section, (off_t)place) == sizeof section &&
           (!size || section.size < size ||
            section.offset >= (uint64_t)lseek(splice->out, 0, SEEK_END) ||
            pwrite(splice->out, bytes, size, (off_t)section.offset) == (ssize_t)size);
}

// Of an attr of `size` bytes, as many as we know.
static size_t known_size(uint64_t size)
{
    return (size_t)MIN(size, sizeof(struct perf_event_attr));
}

// Of an attr of `size` bytes, how many at ATTR_SIMD_OFFSET ask for vector registers.
static size_t simd_size(uint64_t size)
{
    return size > ATTR_SIMD_OFFSET ? (size_t)MIN(size - ATTR_SIMD_OFFSET, ATTR_SIMD_SIZE) : 0;
}

static bool write_attr(const struct splice *splice, const struct perf_event_attr *attr,
                       uint64_t size, uint64_t offset)
{
    static const uint8_t zeros[ATTR_SIMD_SIZE];
    const size_t known = known_size(size), simd = simd_size(size);
    return pwrite(splice->out, attr, known, (off_t)offset) == (ssize_t)known &&
           pwrite(splice->out, zeros, simd, (off_t)(offset + ATTR_SIMD_OFFSET)) == (ssize_t)simd;
}

static bool replace_attrs(const struct splice *splice, const struct file_header *header)
{
    const uint64_t size = header->attr_size - sizeof(struct file_section);
    for (uint32_t i = 0; i < header->attrs.size / header->attr_size; i++) {
        const void *attr = splice->filter->attr(splice->filter->context, i);
        const uint64_t offset = moved(splice, header->attrs.offset + i * header->attr_size);
        if (attr && !write_attr(splice, attr, size, offset))
            return false;
    }
    return true;
}

// `present` is how many bytes of records the input has.
static bool move_sections(const struct splice *splice, const struct file_header *old,
                          uint64_t present)
{
    struct file_header header = *old;
    header.attrs.offset = moved(splice, old->attrs.offset);
    if (old->data.size)
        header.data.size =
            MAX(old->data.size, present) + splice->attachments.size + splice->records.size;
    // In a single file, perf reads no feature after that of directories.
    header.features[0] &= ~(UINT64_C(1) << FEATURE_DIR_FORMAT);
    header.features[0] |= (uint64_t)(splice->feature.size != 0) << FEATURE_COMPRESSED;

    bool done = replace_attrs(splice, old);
    for (uint64_t end = old->attr_size; done && end <= old->attrs.size; end += old->attr_size) {
        const uint64_t ids = old->attrs.offset + end - sizeof(struct file_section);
        done = move_section(splice, ids, moved(splice, ids), NULL, 0);
    }
    for (unsigned bit = 0; done && old->data.size && bit < FEATURE_BITS; bit++) {
        if (has_feature(old, bit) && has_feature(&header, bit))
            done =
                move_section(splice, feature_entry(old, bit), feature_entry(&header, bit),
                             packer_feature, bit == FEATURE_COMPRESSED ? sizeof packer_feature : 0);
    }
    if (splice->feature.size) {
        const struct file_section section = {(uint64_t)lseek(splice->out, 0, SEEK_END),
                                             sizeof packer_feature};
        done = done && write_all(splice->out, packer_feature, sizeof packer_feature) &&
               pwrite(splice->out, &section, sizeof section,
                      (off_t)feature_entry(&header, FEATURE_COMPRESSED)) == sizeof section;
    }
    return done && pwrite(splice->out, &header, sizeof header, 0) == sizeof header;
}

static bool put_records(struct splice *splice, const void *bytes, size_t size)
{
    splice->records.size += size;
    splice->since_round += size;
    return write_all(splice->out, bytes, size);
}

// Only the kernel's records are compressed, as in perf.
static bool put_waiting(struct splice *splice)
{
    g_autoptr(GByteArray) packed = g_byte_array_new();
    const GByteArray *records = splice->packer ? packed : splice->waiting;
    const bool done = (!splice->packer || packer_pack(splice->packer, splice->waiting->data,
                                                      splice->waiting->len, packed)) &&
                      put_records(splice, records->data, records->len);
    g_byte_array_set_size(splice->waiting, 0);
    return done;
}

static void take_attr(const struct splice *splice, uint8_t *record)
{
    const uint32_t event = splice->input->recording->events->len;
    const void *attr = sample_parser_read_attr(splice->input->parser, record, NULL)
                           ? splice->filter->attr(splice->filter->context, event)
                           : NULL;
    if (!attr)
        return;
    const size_t size = attr_size_in(cursor_in_record(record));
    uint8_t *stored = record + sizeof(struct perf_event_header);
    memcpy(stored, attr, known_size(size));
    if (simd_size(size))
        memset(stored + ATTR_SIMD_OFFSET, 0, simd_size(size));
}

static bool put_run(struct splice *splice, const struct run *run)
{
    const uint32_t type = record_header(run->bytes).type;
    // The stream has skipped the data of these.
    if (type == RECORD_AUXTRACE || type == RECORD_TRACING_DATA)
        return true;
    if (type < RECORD_ATTR) {
        splice->filter->add_run(splice->filter->context, splice->input->parser, run,
                                splice->waiting);
        return splice->waiting->len < WAITING_MAX || put_waiting(splice);
    }
    g_autofree uint8_t *copy = g_memdup2(run->bytes, run->size);
    if (type == RECORD_ATTR)
        take_attr(splice, copy);
    bool done = put_waiting(splice);
    extension_move_end(copy, splice->since_round);
    done = done && put_records(splice, copy, run->size);
    if (type == RECORD_FINISHED_ROUND)
        splice->since_round = 0;
    return done;
}

// Each file has a zstd stream of its own, so the records are copied unpacked.
static bool put_directory(struct splice *splice, struct directory *directory, uint64_t position)
{
    enum stream_status status;
    for (struct run run;
         (status = directory_next(directory, splice->input->parser, &run, NULL)) == STREAM_RUN;) {
        run.position += position;
        // Rounds are of one file only.
        if (record_header(run.bytes).type != RECORD_FINISHED_ROUND && !put_run(splice, &run))
            return false;
    }
    return status == STREAM_END;
}

// What is cut or damaged may hold anything, so it is left out. A header that is wrong in the same
// way takes its place, so that a reader of the copy gives the same warning.
static bool put_data(struct splice *splice, struct directory *directory)
{
    const struct input *input = splice->input;
    struct stream *stream = stream_create(input);
    enum stream_status status = STREAM_FAILED;
    uint64_t position = 0;
    bool done = lseek(input->fd, (off_t)input->offset, SEEK_SET) >= 0;
    for (struct run run; done && (status = stream_next(stream, 0, &run, NULL)) == STREAM_RUN;) {
        done = put_run(splice, &run);
        position = run.position + run.size;
    }
    stream_destroy(stream);
    splice->records.size -= input->present;
    const struct perf_event_header failure = {PERF_RECORD_SAMPLE, 0,
                                              status == STREAM_CUT ? RECORD_SIZE_MAX : 0};
    return done && status != STREAM_FAILED &&
           (!directory || put_directory(splice, directory, position)) && put_waiting(splice) &&
           (status == STREAM_END || put_records(splice, &failure, sizeof failure));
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

static bool copy_input(struct splice splice, const GByteArray *attachments, bool compress,
                       GError **error)
{
    const struct input *input = splice.input;
    g_autoptr(directory_t) directory = NULL;
    if (input->directory && !(directory = directory_open(input->directory, error)))
        return false;
    struct file_header header = {0};
    errno = ENOSPC; // A short pwrite() sets none.
    bool done = pread(input->fd, &header, sizeof header, 0) >= PIPE_HEADER_SIZE;
    const bool piped = header.size == PIPE_HEADER_SIZE;
    const bool is_compressed = !piped && has_feature(&header, FEATURE_COMPRESSED);
    g_autoptr(ZSTD_CCtx) packer = compress || is_compressed ? ZSTD_createCCtx() : NULL;
    g_autoptr(GByteArray) waiting = g_byte_array_new();
    const uint64_t start = input->offset, end = start + input->present;
    splice.packer = packer;
    splice.waiting = waiting;
    splice.attachments = (struct insertion){start, attachments->len};
    splice.records = splice.feature = (struct insertion){end};
    if (compress && !piped && !is_compressed)
        splice.feature = (struct insertion){feature_entry(&header, FEATURE_COMPRESSED),
                                            sizeof(struct file_section)};
    done = done && copy_until(&splice, 0, start) &&
           write_all(splice.out, attachments->data, attachments->len) &&
           (!compress || !piped || put_feature_record(&splice)) && put_data(&splice, directory) &&
           // A recording that is still being written may have grown.
           (input->limit == TO_END_OF_FILE ||
            (copy_until(&splice, end, splice.feature.at) &&
             write_all(splice.out, &(struct file_section){0}, splice.feature.size) &&
             copy_until(&splice, splice.feature.at, INT64_MAX))) &&
           (piped || move_sections(&splice, &header, input->present));
    return done || FAIL(error, ERROR_SYSTEM, "%s", g_strerror(errno));
}

bool splice_recording(const char *path, int out, const GByteArray *attachments,
                      const struct splice_filter *filter, bool compress, GError **error)
{
    g_autoptr(recording_t) recording = recording_create();
    struct input input;
    bool done = input_open(path, recording, &input, error);
    if (done) {
        done = copy_input((struct splice){&input, out, filter}, attachments, compress, error);
        input_close(&input);
    }
    if (!done)
        g_prefix_error(error, "cannot copy %s: ", path);
    return done;
}
