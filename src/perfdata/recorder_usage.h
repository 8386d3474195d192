// What a recording says of the memlens process that made it. With -a that process is sampled too,
// and a comparison must tell its work from the work that it measures.
#pragma once

#include "perfdata/recording.h"

#include <string.h>

struct recorder_usage {
    uint64_t pid;
    uint64_t cpu_time; // The ns of recording_cpu_time() that were the recorder's.
};

// All zeros if the recording does not say.
static inline struct recorder_usage recorder_usage_of(const struct recording *recording)
{
    GBytes *attachment = recording_attachment(recording, ATTACHMENT_RECORDER);
    struct recorder_usage usage = {0};
    if (attachment && g_bytes_get_size(attachment) == sizeof usage)
        memcpy(&usage, g_bytes_get_data(attachment, NULL), sizeof usage);
    return usage;
}
