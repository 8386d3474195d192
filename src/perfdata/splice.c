#include "perfdata/splice.h"

#include "base/files.h"
#include "memlens/error.h"
#include "perfdata/extension.h"
#include "perfdata/format.h"

#include <errno.h>
#include <sys/sendfile.h>
#include <unistd.h>

#define COPY_STEP (1 << 30)

struct splice {
    int in, out;
    uint64_t at, size; // Of what is put in.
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

static uint64_t moved(const struct splice *splice, uint64_t offset)
{
    return offset >= splice->at ? offset + splice->size : offset;
}

// Corrects the file_section that stood at `offset`, unless the file was cut before it.
static bool move_section(const struct splice *splice, uint64_t offset)
{
    struct file_section section;
    if (pread(splice->in, &section, sizeof section, (off_t)offset) != sizeof section)
        return true;
    section.offset = moved(splice, section.offset);
    return pwrite(splice->out, &section, sizeof section, (off_t)moved(splice, offset)) ==
           sizeof section;
}

static bool move_sections(const struct splice *splice, struct file_header header)
{
    bool done = true;
    for (uint64_t end = header.attr_size; done && end <= header.attrs.size; end += header.attr_size)
        done = move_section(splice, header.attrs.offset + end - sizeof(struct file_section));
    uint64_t entry = header.data.offset + header.data.size;
    for (unsigned bit = 0; done && header.data.size && bit < FEATURE_BITS; bit++) {
        if (header.features[bit / 64] >> bit % 64 & 1) {
            done = move_section(splice, entry);
            entry += sizeof(struct file_section);
        }
    }
    header.attrs.offset = moved(splice, header.attrs.offset);
    header.data.size += header.data.size ? splice->size : 0;
    return done && pwrite(splice->out, &header, sizeof header, 0) == sizeof header;
}

bool splice_attachment(const char *path, int out, const char *name, GBytes *content, GError **error)
{
    g_autoptr(GByteArray) records = g_byte_array_new();
    extension_add_attachment(records, name, content);
    struct splice splice = {file_open_regular(path, 0), out, 0, records->len};
    struct file_header header = {0};
    errno = ENOSPC; // A short write sets none.
    bool done = pread(splice.in, &header, sizeof header, 0) >= PIPE_HEADER_SIZE;
    const bool is_pipe = header.size == PIPE_HEADER_SIZE;
    splice.at = is_pipe ? PIPE_HEADER_SIZE : header.data.offset;
    done = done && copy_until(&splice, 0, splice.at) &&
           write(out, records->data, records->len) == (ssize_t)records->len &&
           copy_until(&splice, splice.at, INT64_MAX) && (is_pipe || move_sections(&splice, header));
    const int failure = errno;
    close(splice.in);
    return done || FAIL(error, ERROR_SYSTEM, "cannot copy %s: %s", path, g_strerror(failure));
}
