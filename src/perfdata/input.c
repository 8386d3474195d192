#include "perfdata/input.h"

#include "base/quantity.h"
#include "memlens/error.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define SECTION_SIZE_MAX (64 << 20)

static bool fail_with_errno(GError **error)
{
    return FAIL(error, ERROR_SYSTEM, "%s", g_strerror(errno));
}

ssize_t input_read_some(int fd, void *buffer, size_t size, GError **error)
{
    const ssize_t count = TEMP_FAILURE_RETRY(read(fd, buffer, size));
    if (count < 0)
        fail_with_errno(error);
    return count;
}

// Until `size` bytes or the end of the file.
static ssize_t input_read(int fd, void *buffer, size_t size, GError **error)
{
    size_t done = 0;
    ssize_t count = 1;
    while (done < size &&
           (count = input_read_some(fd, (uint8_t *)buffer + done, size - done, error)) > 0)
        done += (size_t)count;
    return count < 0 ? -1 : (ssize_t)done;
}

static const char *other_kind(const uint8_t *start, size_t size)
{
    static const struct {
        size_t offset;
        const char *magic, *kind;
    } kinds[] = {
        {0, "LCMP", "a FreeBSD pmc log, which memlens does not read"},
        // The first record of `pmcstat -O`: type 3, INITIALIZE, and the mark 0xEE.
        {2, "\x03\xee", "a FreeBSD pmc log, which memlens does not read"},
        {0, "PERFFILE", "a perf.data file of version 1, from a perf older than 3.4"},
        {0,
         "\x7f"
         "ELF",
         "a program, not a recording\n  record it: memlens record -- PROGRAM"},
        {0, "\x1f\x8b", "compressed with gzip\n  decompress it first"},
        {0,
         "\xfd"
         "7zXZ",
         "compressed with xz\n  decompress it first"},
        {0, "\x28\xb5\x2f\xfd", "compressed with zstd\n  decompress it first"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        const size_t length = strlen(kinds[i].magic);
        if (kinds[i].offset + length <= size &&
            memcmp(start + kinds[i].offset, kinds[i].magic, length) == 0)
            return kinds[i].kind;
    }
    return "not a recording: memlens reads the perf.data files that it and perf write";
}

// Reads the two words that files and pipes both begin with.
static bool read_magic(int fd, struct file_header *header, GError **error)
{
    const ssize_t size = input_read(fd, header, PIPE_HEADER_SIZE, error);
    if (size < 0)
        return false;
    if (size == 0)
        return FAIL(error, ERROR_FORMAT, "it is empty");
    if (header->magic == GUINT64_SWAP_LE_BE(PERF_MAGIC))
        return FAIL(error, ERROR_FORMAT, "it was recorded on a machine of the other byte order");
    if (header->magic != PERF_MAGIC)
        return FAIL(error, ERROR_FORMAT, "it is %s",
                    other_kind((const uint8_t *)header, (size_t)size));
    if (size < PIPE_HEADER_SIZE)
        return FAIL(error, ERROR_FORMAT, "it is cut short within its header");
    return true;
}

// A file says what its samples are only at its end, so one that comes through a pipe is stored.
static bool spool(struct input *input, const struct file_header *header, GError **error)
{
    g_autofree char *path = NULL;
    const int fd = g_file_open_tmp("memlens-XXXXXX", &path, error);
    if (fd < 0)
        return false;
    unlink(path);
    const int source = input->fd;
    input->fd = fd;

    uint8_t buffer[1 << 16];
    memcpy(buffer, header, PIPE_HEADER_SIZE);
    ssize_t size = PIPE_HEADER_SIZE;
    while (size > 0 && write(fd, buffer, (size_t)size) == size)
        size = input_read(source, buffer, sizeof buffer, error);
    close(source);
    if (size > 0)
        return FAIL(error, ERROR_SYSTEM, "there is no room for a copy in %s\n  set TMPDIR",
                    g_get_tmp_dir());
    return size == 0;
}

// NULL unless all of it is in the file.
static uint8_t *read_section(int fd, struct file_section section)
{
    if (section.size > SECTION_SIZE_MAX || section.offset > INT64_MAX)
        return NULL;
    g_autofree uint8_t *bytes = g_malloc((size_t)section.size + 1);
    const ssize_t size = pread(fd, bytes, (size_t)section.size, (off_t)section.offset);
    return size == (ssize_t)section.size ? g_steal_pointer(&bytes) : NULL;
}

static bool read_events(const struct input *input, const struct file_header *header, GError **error)
{
    g_autofree uint8_t *entries = read_section(input->fd, header->attrs);
    if (!entries || header->attr_size < sizeof(struct file_section) ||
        header->attr_size > header->attrs.size)
        return FAIL(error, ERROR_FORMAT, "its list of events is cut short or damaged");

    const size_t attr_size = (size_t)header->attr_size - sizeof(struct file_section);
    struct cursor cursor = cursor_over(entries, (size_t)header->attrs.size);
    while (cursor_left(&cursor) >= header->attr_size) {
        const struct cursor attr = cursor_over(cursor_take(&cursor, attr_size), attr_size);
        struct file_section section;
        cursor_copy(&cursor, &section, sizeof section);
        g_autofree uint8_t *ids = read_section(input->fd, section);
        if (!ids)
            return FAIL(error, ERROR_FORMAT, "its list of event ids is cut short or damaged");
        if (!sample_parser_add_event(input->parser, attr, cursor_over(ids, (size_t)section.size),
                                     error))
            return false;
    }
    return true;
}

// Reads those that it can. False if any is missing or damaged.
static bool read_features(int fd, const struct file_header *header, uint64_t file_size,
                          struct recording *recording)
{
    bool whole = true;
    for (unsigned feature = 0; feature < FEATURE_BITS; feature++) {
        if (!has_feature(header, feature))
            continue;
        struct file_section section;
        if (pread(fd, &section, sizeof section, (off_t)feature_entry(header, feature)) !=
            sizeof section)
            return false;
        whole &= section.offset <= file_size && section.size <= file_size - section.offset;
        if (features_wanted(feature)) {
            g_autofree uint8_t *bytes = read_section(fd, section);
            whole &= bytes &&
                     features_read(recording, feature, cursor_over(bytes, (size_t)section.size));
        }
    }
    return whole;
}

// The section holds a version. That of `perf record --kcore` is 0, and all its records are in one
// file. An unfinished recording has no sections.
static bool has_numbered_files(int fd, const struct file_header *header, const char *path)
{
    if (!has_feature(header, FEATURE_DIR_FORMAT))
        return false;
    struct file_section section;
    uint64_t version;
    if (header->data.size &&
        pread(fd, &section, sizeof section, (off_t)feature_entry(header, FEATURE_DIR_FORMAT)) ==
            sizeof section &&
        pread(fd, &version, sizeof version, (off_t)section.offset) == sizeof version)
        return version != DIR_SINGLE_FILE;
    g_autofree char *first = g_strconcat(path, ".0", NULL);
    return g_file_test(first, G_FILE_TEST_EXISTS);
}

static bool read_file_header(struct input *input, GError **error)
{
    struct file_header header;
    struct stat status;
    if (fstat(input->fd, &status) < 0)
        return fail_with_errno(error);
    const uint64_t file_size = (uint64_t)status.st_size;
    if (pread(input->fd, &header, sizeof header, 0) != sizeof header)
        return FAIL(error, ERROR_FORMAT, "it is cut short within its header");
    if (header.size < sizeof header || header.data.offset < sizeof header)
        return FAIL(error, ERROR_FORMAT, "its header is damaged");
    if (has_numbered_files(input->fd, &header, input->path)) {
        if (!input_can_read_again(input->path))
            return FAIL(error, ERROR_FORMAT,
                        "its samples are in other files\n"
                        "  name the directory that perf record --threads wrote");
        input->directory = g_path_get_dirname(input->path);
    }
    if (!read_events(input, &header, error))
        return false;

    input->offset = MIN(header.data.offset, file_size);
    input->promised = header.data.size;
    input->unfinished = header.data.size == 0;
    // With no table behind the data, the size may be stale: our recorder updates it only at a
    // flush.
    static const uint64_t no_features[G_N_ELEMENTS(header.features)];
    if (!input->unfinished && memcmp(header.features, no_features, sizeof no_features) != 0) {
        input->limit = header.data.size;
        input->features_lost = header.data.size > file_size - input->offset ||
                               !read_features(input->fd, &header, file_size, input->recording);
    }
    input->present = MIN(input->limit, file_size - input->offset);
    return lseek(input->fd, (off_t)input->offset, SEEK_SET) >= 0 || fail_with_errno(error);
}

static bool read_header(struct input *input, GError **error)
{
    struct stat status;
    if (fstat(input->fd, &status) < 0)
        return fail_with_errno(error);
    if (S_ISDIR(status.st_mode))
        return FAIL(error, ERROR_FORMAT, "it is a directory, not a recording");
    input->modified = S_ISREG(status.st_mode) ? time_in_ns(status.st_mtim) : 0;
    struct file_header header = {0};
    if (!read_magic(input->fd, &header, error))
        return false;
    if (header.size == PIPE_HEADER_SIZE) {
        input->offset = PIPE_HEADER_SIZE;
        input->present =
            S_ISREG(status.st_mode) && lseek(input->fd, 0, SEEK_CUR) == PIPE_HEADER_SIZE
                ? (uint64_t)status.st_size - PIPE_HEADER_SIZE
                : 0;
        return true;
    }
    return (S_ISREG(status.st_mode) || spool(input, &header, error)) &&
           read_file_header(input, error);
}

char *input_header_path(const char *path)
{
    g_autofree char *within = g_build_filename(path, "data", NULL);
    return g_strdup(!g_str_equal(path, "-") && g_file_test(within, G_FILE_TEST_IS_REGULAR) ? within
                                                                                           : path);
}

bool input_open(const char *path, struct recording *recording, struct input *input, GError **error)
{
    g_autofree char *file = input_header_path(path);
    *input = (struct input){
        .fd = g_str_equal(path, "-") ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                     : open(file, O_RDONLY | O_CLOEXEC),
        .limit = TO_END_OF_FILE,
        .recording = recording,
    };
    if (input->fd < 0)
        return fail_with_errno(error);
    input->path = g_steal_pointer(&file);
    input->parser = sample_parser_create(recording);
    if (read_header(input, error))
        return true;
    input_close(input);
    return false;
}

void input_close(struct input *input)
{
    close(input->fd);
    g_free(input->path);
    g_free(input->directory);
    sample_parser_destroy(input->parser);
}

bool input_can_read_again(const char *path)
{
    return !g_str_equal(path, "-") &&
           g_file_test(path, G_FILE_TEST_IS_REGULAR | G_FILE_TEST_IS_DIR);
}
