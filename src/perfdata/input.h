// Opens a recording, refuses files of other kinds, and reads all that stands outside the records.
#pragma once

#include "perfdata/feature_reader.h"

#define TO_END_OF_FILE UINT64_MAX

struct input {
    int fd;            // At the first record.
    uint64_t offset;   // Of the first record.
    uint64_t limit;    // How many bytes of records to read at most, or TO_END_OF_FILE.
    uint64_t promised; // How many the header says there are. 0 for a pipe.
    uint64_t present;  // How many there are, in a regular file. Otherwise 0.
    int64_t modified;  // As in struct recording.
    bool unfinished;   // perf never wrote the size of the data.
    bool features_lost;
    char *path;      // Of the file with the header, which may be within a directory.
    char *directory; // Where numbered files have further records, or NULL. See directory.h.
    struct recording *recording;
    struct sample_parser *parser; // Of the recording's events.
};

// "-" is standard input. What the header tells goes into `recording`. On success, the caller calls
// input_close().
bool input_open(const char *path, struct recording *recording, struct input *input, GError **error);
void input_close(struct input *input);

// For a directory of perf's, the file in it that has the header. Otherwise a copy of `path`.
char *input_header_path(const char *path);

// Whether `path` is a file or directory that can be read more than once, unlike a pipe.
bool input_can_read_again(const char *path);

// Reads what there is, up to `size` bytes. Returns how many, or -1 with `error` set.
ssize_t input_read_some(int fd, void *buffer, size_t size, GError **error);
