// What a recording says about itself, apart from its samples and changes of state.
#pragma once

#include "memlens/cleanup.h"
#include "memlens/event.h"
#include "perfdata/counters.h"
#include "perfdata/memory_map.h"

#define BUILD_ID_MAX 20

struct build_id {
    uint8_t size; // 0 where there is none.
    uint8_t bytes[BUILD_ID_MAX];
};

// The names of the files that a recording may carry.
#define ATTACHMENT_KALLSYMS "kallsyms"
#define ATTACHMENT_JIT_MAP "perf-%u.map" // In older recordings, the sampled lines of a JIT's map.
#define ATTACHMENT_JITDUMP "jit-%u.dump"
#define ATTACHMENT_CODE "code-%u.dump"    // Of a pid, or of KERNEL_PID.
#define ATTACHMENT_CHECKSUM "checksum %s" // Of the path of a binary with no build id.
#define ATTACHMENT_VDSO "vdso"
#define ATTACHMENT_NAMES "names"
#define ATTACHMENT_CHAINS "chains" // In older archives.
#define ATTACHMENT_CHAIN_WARNINGS "chain_warnings"
#define ATTACHMENT_NODES "nodes"
#define ATTACHMENT_PAGES "pages"
#define ATTACHMENT_CPU_TIME "cpu_time"
#define ATTACHMENT_SHORTFALL "shortfall" // In older recordings it ends after four words.
#define ATTACHMENT_RECORDER "recorder"
#define ATTACHMENT_REPLAYS "replays"
#define ATTACHMENT_ALLOCATIONS "allocations" // In older recordings. It stays packed.

// From this time on, a thread is in this region. 0 is none.
struct mark {
    uint64_t time;
    uint32_t tid, region;
};

struct counted_average {
    enum average average;
    uint32_t pmu_type;
    double value;
};

// Of `record --allocs`. Few views need its events, so they stay in the file until one asks.
struct logged_allocs {
    bool logged;
    uint64_t threshold;    // Smaller blocks were not followed.
    GPtrArray *warnings;   // Sentences about what else was not.
    int fd;                // Of the file, or -1 for a pipe.
    uint64_t offset, size; // Of its records.
};

// Their names in a recording, and in JSON.
extern const char *const average_names[AVERAGE_COUNT];

struct recording {
    const char *path; // As the user gave it, and borrowed. Only a session sets it.
    struct machine machine;
    GPtrArray *events;       // Of struct event.
    GHashTable *build_ids;   // Path to struct build_id, for mappings that carry none themselves.
    GHashTable *pmu_names;   // By attr.type, as perf lists them.
    char *backend;           // Only in recordings of our own.
    char *command;           // What was run, as one line, or NULL.
    GPtrArray *notes;        // Sentences from the recorder that every report repeats.
    GHashTable *attachments; // Of GBytes, by name.
    size_t attached_size;
    struct memory_map memory;
    struct logged_allocs allocs;
    GArray *counters;       // Of struct counters, in order of time.
    GHashTable *regions;    // Their paths, such as "outer/inner", by number.
    uint64_t size;          // Of its records. 0 for a pipe.
    int64_t modified;       // Of its file, in ns since 1970. 0 for a pipe.
    bool compressed, piped; // For the writer only.
    bool synthetic;         // Made up by a program. Every output must say so.

    // Known once the last record is read.
    bool complete;
    uint64_t samples;    // Of any event.
    uint64_t unreadable; // Samples that do not fit their event's layout, or of no known event.
    uint64_t lost;
    uint64_t throttles;
    uint64_t throttled_time;        // In ns, added up over all events and CPUs.
    uint64_t first_time, last_time; // Of samples, in ns. Both 0 where samples have no time.
    GArray *averages;               // Of struct counted_average.
    GPtrArray *warnings;            // Sentences about damage to the file.
};

// Owns every string and container in it.
struct recording *recording_create(void);
void recording_destroy(struct recording *recording);
DEFINE_CLEANUP(recording)

// Adds the counts and sentences of a further recording.
void recording_absorb(struct recording *recording, const struct recording *other);

// Whether throttling took over 1% of its samples or time. A little is normal in frequency mode,
// where each thread begins with a short period.
bool recording_was_throttled(const struct recording *recording);

// Copies its arguments. `name` and `pmu` may be NULL. The recording owns the result.
struct event *recording_add_event(struct recording *recording, const struct perf_event_attr *attr,
                                  const char *name, const char *pmu);

// Replaces one of the recording's strings with a copy of `text`, or with NULL if that is empty.
void recording_set_text(char **member, const char *text);

// Whether this is the machine that made the recording, as far as the recording says.
bool recording_is_of_this_host(const struct recording *recording);

// NULL if it carries none of that name.
GBytes *recording_attachment(const struct recording *recording, const char *name);

// Whether it was made with --allocs, by any version.
bool recording_has_allocations(const struct recording *recording);

// As counted for the samples of the PMU of that type. NAN if it was not.
double recording_average(const struct recording *recording, enum average average,
                         uint32_t pmu_type);

// The ns that the recorded tasks ran, as the recorder counted them. 0 if it did not.
uint64_t recording_cpu_time(const struct recording *recording);

void recording_warn(struct recording *recording, const char *format, ...) G_GNUC_PRINTF(2, 3);

// Old versions of perf pad a shorter id with zeros, so trailing zeros do not count.
bool build_id_equal(const struct build_id *a, const struct build_id *b);
// Lower-case hex, which the caller frees.
char *build_id_text(const struct build_id *id);
