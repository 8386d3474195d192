// The locate stage: what was mapped where, and who ran, at the time of a sample.
//
// One thread applies side-band records to the history while others look samples up in it. All
// state has a lifetime, so a record does not change the answer for any earlier timestamp.
#pragma once

#include "memlens/sample.h"
#include "process/processes.h"
#include "process/threads.h"

#include <pthread.h>

#define KERNEL_HALF (UINT64_C(1) << 63) // Addresses from here on are the kernel's.

// Of one recording.
struct history {
    struct recording *recording;
    struct images *images; // These two are shared by all recordings of a session.
    struct threads *threads;
    struct processes *processes;
    pthread_rwlock_t lock;
    uint64_t generation; // It grows with each side-band record.
};

// Begins a recording in `images` and `threads`. Without `vmas`, data has no mappings.
struct history *history_create(struct recording *recording, struct images *images,
                               struct threads *threads, struct vmas *vmas);
void history_destroy(struct history *history);

bool history_apply(struct history *history, const struct sideband *record, GError **error);
void history_mark(struct history *history, const struct mark *mark);

// See processes.h. No other thread may use the history during either.
void history_forget_before(struct history *history, uint64_t timestamp);
void history_drop_data(struct history *history);

// One thread's caches in front of a history.
struct locator;

struct locator *locator_create(struct history *history);
void locator_destroy(struct locator *locator);

// Takes notice of the records that were applied since the last call.
void locator_refresh(struct locator *locator);

struct recording *locator_recording(const struct locator *locator);

// The site of each sample's instruction.
void locator_sites(struct locator *locator, const struct sample *samples, unsigned count,
                   struct site *sites);

// The rest answer for the process and time of `raw`. `mode` is as in a record's `misc`.
struct site locator_site(struct locator *locator, const struct raw_sample *raw, unsigned mode,
                         uint64_t address);

// The mapping of a data address, or NULL. All the kernel's memory is one.
const struct vma *locator_vma(struct locator *locator, const struct raw_sample *raw,
                              uint64_t address);

// An address of the kernel as an offset in its image. It has no image if no variable can be there.
struct site locator_kernel_static(const struct locator *locator, uint64_t address);

struct data_access {
    const struct raw_sample *raw;
    uint64_t address;
};

// Each address as an offset in up to two images whose variables it may be among. The sites that are
// left over have no image. It takes the history's lock once.
void locator_statics(struct locator *locator, const struct data_access *accesses, unsigned count,
                     struct site (*sites)[2]);

// `tid` may also be the pid, for the name of the process.
struct thread_name locator_thread_name(struct locator *locator, const struct raw_sample *raw,
                                       uint32_t tid);

// The path of the marked region, or NULL.
const char *locator_region(struct locator *locator, const struct raw_sample *raw);

// Equal for two accesses only if they are to the same memory.
struct place_in_memory {
    uint64_t space; // A pid, KERNEL_PID, or above those a shared file.
    uint64_t address;
};

struct place_in_memory locator_place(struct locator *locator, const struct sample *sample);
