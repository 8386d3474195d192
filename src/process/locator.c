#include "process/locator.h"

#include "base/order.h"

#define CACHE_BITS 10
#define NAMES_CACHED 256

struct cached_mapping {
    uint64_t generation;
    uint32_t pid;
    struct mapping mapping;
};

struct cached_name {
    uint64_t generation;
    uint32_t tid;
    struct thread_name name;
};

struct locator {
    struct history *history;
    uint64_t generation; // Cache entries of any other are stale.
    const struct image *kernel;
    const struct image *unknown[2]; // For user and for kernel code.
    const struct cached_mapping *last[SPACE_COUNT];
    struct cached_mapping mappings[SPACE_COUNT][1 << CACHE_BITS];
    struct cached_name names[NAMES_CACHED];
};

struct history *history_create(struct recording *recording, struct images *images,
                               struct threads *threads, struct vmas *vmas)
{
    images_begin(images, recording);
    threads_reset(threads);
    const bool has_allocations = recording_has_allocations(recording);
    struct history *history = g_new(struct history, 1);
    *history = (struct history){recording,
                                images,
                                threads,
                                processes_create(images, vmas, vmas && has_allocations),
                                PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
                                1};
    return history;
}

void history_destroy(struct history *history)
{
    processes_destroy(history->processes);
    g_free(history);
}

bool history_apply(struct history *history, const struct sideband *record, GError **error)
{
    pthread_rwlock_wrlock(&history->lock);
    history->generation++;
    threads_apply(history->threads, record);
    const bool done = processes_apply(history->processes, record, error);
    pthread_rwlock_unlock(&history->lock);
    return done;
}

void history_mark(struct history *history, const struct mark *mark)
{
    pthread_rwlock_wrlock(&history->lock);
    threads_mark(history->threads, mark);
    pthread_rwlock_unlock(&history->lock);
}

void history_forget_before(struct history *history, uint64_t timestamp)
{
    history->generation++;
    processes_forget_before(history->processes, timestamp);
    threads_forget_before(history->threads, timestamp);
}

void history_drop_data(struct history *history)
{
    history->generation++;
    processes_drop_data(history->processes);
}

struct locator *locator_create(struct history *history)
{
    struct locator *locator = g_new0(struct locator, 1);
    locator->history = history;
    for (unsigned kernel = 0; kernel < 2; kernel++)
        locator->unknown[kernel] = images_unknown(history->images, kernel);
    for (enum space space = 0; space < SPACE_COUNT; space++)
        locator->last[space] = locator->mappings[space];
    locator_refresh(locator);
    return locator;
}

void locator_destroy(struct locator *locator)
{
    g_free(locator);
}

void locator_refresh(struct locator *locator)
{
    struct history *history = locator->history;
    pthread_rwlock_rdlock(&history->lock);
    locator->generation = history->generation;
    locator->kernel = images_kernel(history->images, history->recording);
    pthread_rwlock_unlock(&history->lock);
}

struct recording *locator_recording(const struct locator *locator)
{
    return locator->history->recording;
}

static inline bool serves(const struct locator *locator, const struct cached_mapping *entry,
                          uint32_t pid, uint64_t address, uint64_t timestamp)
{
    const struct mapping *mapping = &entry->mapping;
    return entry->generation == locator->generation && entry->pid == pid &&
           address - mapping->start < mapping->end - mapping->start && mapping->born <= timestamp &&
           timestamp < mapping->died;
}

static const struct mapping *find_in_cache(struct locator *locator, enum space space, uint32_t pid,
                                           uint64_t address, uint64_t timestamp)
{
    // Data is sparser than code.
    const uint64_t hash =
        ((address >> (space == SPACE_CODE ? 16 : 24)) + ((uint64_t)pid << 32)) * HASH_MULTIPLIER;
    struct cached_mapping *entry = &locator->mappings[space][hash >> (64 - CACHE_BITS)];
    if (!serves(locator, entry, pid, address, timestamp)) {
        struct history *history = locator->history;
        struct mapping mapping;
        pthread_rwlock_rdlock(&history->lock);
        const bool found =
            processes_find(history->processes, space, pid, address, timestamp, &mapping);
        pthread_rwlock_unlock(&history->lock);
        if (!found)
            return NULL;
        *entry = (struct cached_mapping){locator->generation, pid, mapping};
    }
    return &(locator->last[space] = entry)->mapping;
}

static inline const struct mapping *find(struct locator *locator, enum space space, uint32_t pid,
                                         uint64_t address, uint64_t timestamp)
{
    return serves(locator, locator->last[space], pid, address, timestamp)
               ? &locator->last[space]->mapping
               : find_in_cache(locator, space, pid, address, timestamp);
}

static inline struct site find_site(struct locator *locator, const struct raw_sample *raw,
                                    unsigned mode, uint64_t address)
{
    mode &= PERF_RECORD_MISC_CPUMODE_MASK;
    const bool kernel = mode == PERF_RECORD_MISC_KERNEL;
    // A guest's addresses mean nothing in the host's mappings.
    const struct mapping *mapping =
        kernel || mode == PERF_RECORD_MISC_USER
            ? find(locator, SPACE_CODE, kernel ? KERNEL_PID : raw->pid, address, raw->timestamp)
            : NULL;
    return mapping ? mapping_site(mapping, address)
                   : (struct site){locator->unknown[kernel], address};
}

struct site locator_site(struct locator *locator, const struct raw_sample *raw, unsigned mode,
                         uint64_t address)
{
    return find_site(locator, raw, mode, address);
}

void locator_sites(struct locator *locator, const struct sample *samples, unsigned count,
                   struct site *sites)
{
    for (unsigned i = 0; i < count; i++) {
        const struct sample *sample = &samples[i];
        sites[i] = sample->precision == PRECISION_NONE
                       ? (struct site){locator->unknown[false], 0}
                       : find_site(locator, sample->raw, sample->raw->misc, sample->ip);
    }
}

const struct vma *locator_vma(struct locator *locator, const struct raw_sample *raw,
                              uint64_t address)
{
    static const struct vma kernel = {"[kernel]", .pid = KERNEL_PID, .first = &kernel};
    if (address >= KERNEL_HALF)
        return &kernel;
    const struct mapping *mapping = find(locator, SPACE_DATA, raw->pid, address, raw->timestamp);
    return mapping ? mapping->vma : NULL;
}

struct site locator_kernel_static(const struct locator *locator, uint64_t address)
{
    const struct image *kernel = locator->kernel;
    return kernel && address >= KERNEL_HALF && address - kernel->base < KERNEL_STATICS_SIZE
               ? (struct site){kernel, address - kernel->base}
               : (struct site){0};
}

void locator_statics(struct locator *locator, const struct data_access *accesses, unsigned count,
                     struct site (*sites)[2])
{
    struct history *history = locator->history;
    pthread_rwlock_rdlock(&history->lock);
    for (unsigned i = 0; i < count; i++) {
        const struct data_access access = accesses[i];
        sites[i][0] = locator_kernel_static(locator, access.address);
        sites[i][1] = (struct site){0};
        if (access.address < KERNEL_HALF)
            processes_files_around(history->processes, access.raw->pid, access.address,
                                   access.raw->timestamp, sites[i]);
    }
    pthread_rwlock_unlock(&history->lock);
}

struct thread_name locator_thread_name(struct locator *locator, const struct raw_sample *raw,
                                       uint32_t tid)
{
    struct cached_name *entry = &locator->names[tid % NAMES_CACHED];
    if (entry->generation != locator->generation || entry->tid != tid ||
        raw->timestamp < entry->name.since || raw->timestamp >= entry->name.until) {
        struct history *history = locator->history;
        pthread_rwlock_rdlock(&history->lock);
        *entry = (struct cached_name){locator->generation, tid,
                                      threads_find(history->threads, tid, raw->timestamp)};
        pthread_rwlock_unlock(&history->lock);
    }
    return entry->name;
}

const char *locator_region(struct locator *locator, const struct raw_sample *raw)
{
    struct history *history = locator->history;
    pthread_rwlock_rdlock(&history->lock);
    const uint32_t region = threads_region(history->threads, raw->tid, raw->time);
    pthread_rwlock_unlock(&history->lock);
    return g_hash_table_lookup(history->recording->regions, GUINT_TO_POINTER(region));
}

struct place_in_memory locator_place(struct locator *locator, const struct sample *sample)
{
    const struct vma *vma = locator_vma(locator, sample->raw, sample->address);
    if (vma && vma->file)
        return (struct place_in_memory){vma->file << 32,
                                        sample->address - vma->start + vma->file_offset};
    return (struct place_in_memory){sample->address >= KERNEL_HALF ? KERNEL_PID : sample->raw->pid,
                                    sample->address};
}
