// Loads the BPF program of bpf/, and is the recorder's only way to it.
#pragma once

#include "memlens/cleanup.h"
#include "record/latency/bpf/protocol.h"

// Memory that is shared with the program.
struct burst_maps {
    struct burst_settings *settings;
    struct step *steps;
    struct index_bucket *index;
};

struct bursts;

// Fails with what is missing, a colon, and the fix, as one line.
struct bursts *bursts_create(GError **error);
void bursts_destroy(struct bursts *bursts);
DEFINE_CLEANUP(bursts)

// The descriptor of the program, to attach to each of the timer's events.
int bursts_program(const struct bursts *bursts);

struct burst_maps bursts_maps(const struct bursts *bursts);

// Passes each burst that has finished since the last call to `take`. It is `size` bytes long.
typedef void burst_sink(void *context, const struct burst *burst, size_t size);
void bursts_collect(struct bursts *bursts, burst_sink *take, void *context);

// With the setting `only_admitted`, lets bursts run in the process of that `tgid` too.
void bursts_admit(const struct bursts *bursts, uint32_t tgid);

// Copies the page of the kernel that holds `address`. False unless it is RAM. It is a
// read_kernel_page, with a struct bursts as `self`.
bool bursts_read_kernel_page(const void *self, uint64_t address, uint8_t *page);
