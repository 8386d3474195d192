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

struct burst_program;

// Fails with what is missing, a colon, and the fix, as one line.
struct burst_program *burst_program_create(GError **error);
void burst_program_destroy(struct burst_program *program);
DEFINE_CLEANUP(burst_program)

// The descriptor of the program, to attach to each of the timer's events.
int burst_program_fd(const struct burst_program *program);

struct burst_maps burst_program_maps(const struct burst_program *program);

// Passes each burst that has finished since the last call to `take`. It is `size` bytes long.
typedef void burst_sink(void *context, const struct burst *burst, size_t size);
void burst_program_collect(struct burst_program *program, burst_sink *take, void *context);

// With the setting `only_admitted`, lets bursts run in the process of that `tgid` too.
void burst_program_admit(const struct burst_program *program, uint32_t tgid);

// Copies the page of the kernel that holds `address`. False unless it is RAM. It is a
// read_kernel_page, with a struct burst_program as `self`.
bool burst_program_read_kernel_page(const void *self, uint64_t address, uint8_t *page);
