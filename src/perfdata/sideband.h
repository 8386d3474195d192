// The records that change the state of processes: mappings, names, forks and exits.
#pragma once

#include "perfdata/recording.h"

#define KERNEL_MAP_PREFIX "[kernel.kallsyms]"
// The name of a mapping record that only ends what was there. The recorder writes these.
#define UNKNOWN_MAP_NAME "//unknown"

#define KERNEL_PID UINT32_MAX
#define NO_PARENT (UINT32_MAX - 1) // For a process that was there before the recording.

enum sideband_kind {
    SIDEBAND_MAP,
    SIDEBAND_COMM,
    SIDEBAND_EXEC, // A new name, and the end of all the process's mappings.
    SIDEBAND_FORK, // A new thread where pid equals parent_pid.
    SIDEBAND_EXIT,
};

struct sideband {
    enum sideband_kind kind;
    uint64_t timestamp; // As in struct raw_sample. 0 for what was there before the recording began.
    uint32_t pid, tid;
    uint32_t parent_pid, parent_tid; // SIDEBAND_FORK only.
    const char *name;                // The mapped path, or the thread's name.

    // SIDEBAND_MAP only.
    uint64_t start, length, page_offset;
    bool kernel, executable;
    bool shared, forbidden; // The second is for PROT_NONE.
    uint32_t major, minor;  // Of the file's device. These three are 0 if it has a build id.
    uint64_t inode;
    bool is_symbol; // Kernel code made at run time, such as a BPF program, and `name` is its own.
    struct build_id build_id;
};

// For sorting, the earliest first.
int sideband_compare_times(const void *left, const void *right);

bool sideband_is_record_type(uint32_t type);

// Takes apart a whole record of such a type, leaving `timestamp` 0. `name` points into the record.
// False if it is damaged.
bool sideband_parse(const uint8_t *record, struct sideband *sideband);

// Begins the record that sideband_parse() would take for `sideband`, and returns its position. The
// caller adds the sample_id trailer, and ends it.
size_t sideband_begin_record(const struct sideband *sideband, GByteArray *bytes);
