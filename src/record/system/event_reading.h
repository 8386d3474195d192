// What read() returns for an event, with the read_format that the recorder asks for.
#pragma once

#include "memlens/host.h"

#include <stddef.h>

struct reading {
    uint64_t count;
    uint64_t enabled, running; // In ns.
    uint64_t lost;             // 0 before Linux 6.0.
    bool stopped;              // A pinned event lost its counter. Reading it then returns no data.
};

static inline struct reading reading_of(struct host *host, int fd)
{
    struct reading reading = {0};
    reading.stopped = host_event_read(host, fd, &reading, offsetof(struct reading, stopped)) == 0;
    return reading;
}
