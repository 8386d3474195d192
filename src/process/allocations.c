// A build makes tens of millions of events, so most stay in the file. One pass notes which payloads
// hold those of each process. They are loaded and sorted when a sample of the process needs them,
// and freed again when the samples have moved on.
#include "process/allocations.h"

#include "base/quantity.h"
#include "base/unpack.h"
#include "perfdata/alloc_events.h"
#include "perfdata/extension.h"

#include <unistd.h>
#include <zstd.h>

// Of the events that are in memory at once. Past the first limit only blocks of 4 KB or more are
// kept.
#define SMALL_EVENTS_MAX 80000000
#define EVENTS_MAX 100000000
#define HEAP_WEIGHT 16 // A process counts as so many events, even if it has none.
#define EVENTS_BETWEEN_SWEEPS 100000
#define SHARERS_MAX 8 // No payload is read again for more processes than this.
#define DECODED_KEPT 128
#define DIGITS 256 // Of the radix sort.
#define RADIX_SORT_FROM 32

// Older recordings have the log as one attachment: this header, and from a fixed offset the events.
struct attached_header {
    uint64_t chunks, threshold;
    uint64_t full_at; // The time of the first event that found no room, or 0.
};

#define ATTACHED_EVENTS_OFFSET 4096
#define ATTACHED_SIZE_MAX (1 << 30)

struct payload {
    uint64_t offset;
    uint32_t size, number;
};

// Processes that ran at the same time share payloads, and are loaded one soon after the other.
struct decoded_payload {
    pthread_mutex_t lock;
    uint32_t number;
    unsigned count;
    struct alloc_event *events; // NULL until the first.
};

// The events of one process.
struct heap {
    GArray *payloads;         // Those in which it has a large share.
    struct alloc_list copied; // Its other events.
    uint32_t in_payloads, class_counts[HEAP_CLASS_COUNT];
    uint32_t share; // Its number of events in the payload that is being added.

    pthread_mutex_t loading;
    struct alloc_list *classes; // Each by address and then time. NULL unless it is loaded.
    unsigned users;
    uint64_t used_at; // The time of the last sample that needed it.
    // The ns for which it stays loaded after that. They grow with each loading, so that a process
    // that is seldom sampled is not loaded over and over.
    uint64_t stay;
};

static int compare_events(const void *left, const void *right, G_GNUC_UNUSED void *context)
{
    return alloc_event_order(left, right);
}

static inline void events_add(struct alloc_list *events, const struct alloc_event *event)
{
    if (events->count == events->room)
        events->list = g_renew(struct alloc_event, events->list, events->room += events->room + 4);
    events->list[events->count++] = *event;
}

// A radix sort on the highest bits in which the addresses differ, and then on each part. It is
// stable, so the events of one address are mostly in order of time already.
static void sort_events(struct alloc_event *events, uint32_t count)
{
    uint32_t sorted = 1;
    while (sorted < count && alloc_event_order(&events[sorted - 1], &events[sorted]) <= 0)
        sorted++;
    if (sorted >= count)
        return;
    uint64_t differing = 0;
    for (uint32_t i = 1; i < count; i++)
        differing |= events[i].address ^ events->address;
    if (!differing || count < RADIX_SORT_FROM) {
        g_qsort_with_data(events, (int)count, sizeof *events, compare_events, NULL);
        return;
    }
    const int shift = MAX(__builtin_clzll(DIGITS - 1) - __builtin_clzll(differing), 0);
    uint32_t next[DIGITS + 1] = {0};
    for (uint32_t i = 0; i < count; i++)
        next[(events[i].address >> shift) % DIGITS + 1]++;
    for (unsigned digit = 1; digit < DIGITS; digit++)
        next[digit] += next[digit - 1];
    struct alloc_event *copy = g_memdup2(events, count * sizeof *events);
    for (uint32_t i = 0; i < count; i++)
        events[next[(copy[i].address >> shift) % DIGITS]++] = copy[i];
    g_free(copy);
    for (uint32_t digit = 0, first = 0; digit < DIGITS; first = next[digit++]) {
        if (next[digit] - first > 1)
            sort_events(events + first, next[digit] - first);
    }
}

static void heap_destroy(void *pointer)
{
    struct heap *heap = pointer;
    g_free(heap->classes);
    g_array_unref(heap->payloads);
    g_free(heap->copied.list);
    g_free(heap);
}

// Makes it if it is new. Once there is no room, new processes share that of pid 0, and get no
// events.
static struct heap *heap_of(struct allocations *allocations, uint32_t pid)
{
    struct heap *heap = g_hash_table_lookup(allocations->heaps, GUINT_TO_POINTER(pid));
    if (heap || (pid && allocations->held >= EVENTS_MAX))
        return heap ?: g_hash_table_lookup(allocations->heaps, NULL);
    heap = g_new(struct heap, 1);
    *heap = (struct heap){g_array_new(false, false, sizeof(struct payload)),
                          .loading = PTHREAD_MUTEX_INITIALIZER};
    g_hash_table_insert(allocations->heaps, GUINT_TO_POINTER(pid), heap);
    allocations->held += HEAP_WEIGHT;
    return heap;
}

// From this time on, events such as this one are left out.
static uint64_t *limit_of(struct allocations *allocations, const struct alloc_event *event)
{
    return event->kind == ALLOC_BLOCK && allocations_is_small(allocations, event->size)
               ? &allocations->small_until
               : &allocations->until;
}

static bool has_room(struct allocations *allocations, const struct heap *heap,
                     const struct alloc_event *event)
{
    const uint32_t count = allocations->held + heap->in_payloads;
    uint64_t *until = limit_of(allocations, event);
    if (count < SMALL_EVENTS_MAX || (count < EVENTS_MAX && until == &allocations->until))
        return true;
    *until = MIN(*until, event->time);
    allocations->warning =
        "The recording has more allocations than a report can hold, so its later "
        "part has fewer heap names. Record with --alloc-min 4K.";
    return false;
}

// HEAP_CLASS_COUNT for an event that is of no heap. What munmap() takes becomes a block with no
// name.
static inline unsigned class_of(const struct alloc_event *event)
{
    if (event->kind == ALLOC_BLOCK || (event->kind == ALLOC_FREE && event->size))
        return g_bit_storage((gulong)event->size);
    return event->kind == ALLOC_FREE    ? HEAP_CLASS_FREE
           : event->kind == ALLOC_BEGIN ? HEAP_CLASS_BEGIN
                                        : HEAP_CLASS_COUNT;
}

// The table is large, so many stacks are looked up at once.
static void add_frames(struct intern_table *stacks, const struct alloc_event *events, size_t count)
{
    for (size_t next = 0; next < count;) {
        const struct alloc_event *frames[INTERN_AT_ONCE_MAX];
        uint64_t hashes[INTERN_AT_ONCE_MAX];
        uint32_t indices[INTERN_AT_ONCE_MAX], found = 0;
        for (; next < count && found < INTERN_AT_ONCE_MAX; next++) {
            frames[found] = &events[next];
            hashes[found] = events[next].stack;
            found += events[next].kind == ALLOC_FRAME;
        }
        intern_table_add_all(stacks, hashes, found, indices);
        for (uint32_t i = 0; i < found; i++)
            ((uint64_t *)intern_table_value(stacks, indices[i]))[frames[i]->size % ALLOC_FRAMES] =
                frames[i]->address;
    }
}

// `payload` is where the events can be read again, or NULL.
static void add_events(struct allocations *allocations, const struct alloc_event *events,
                       size_t count, const struct payload *payload)
{
    add_frames(allocations->stacks, events, count);
    g_autoptr(GPtrArray) sharers = g_ptr_array_new();
    struct heap *heap = heap_of(allocations, 0);
    for (const struct alloc_event *event = events; payload && event < events + count; event++) {
        if (event->kind == ALLOC_OWNER)
            heap = heap_of(allocations, (uint32_t)event->size);
        if (!heap->share++)
            g_ptr_array_add(sharers, heap);
    }
    heap = heap_of(allocations, 0);
    for (const struct alloc_event *event = events; event < events + count; event++) {
        const unsigned class = class_of(event);
        if (event->kind == ALLOC_OWNER)
            heap = heap_of(allocations, (uint32_t)event->size);
        if ((class == HEAP_CLASS_COUNT && event->kind != ALLOC_LOSS) ||
            !has_room(allocations, heap, event))
            continue;
        if (class < HEAP_CLASS_COUNT)
            heap->class_counts[class]++;
        if (class < HEAP_CLASS_COUNT && heap->share > count / SHARERS_MAX) {
            heap->in_payloads++;
        } else {
            events_add(class < HEAP_CLASS_COUNT ? &heap->copied : &allocations->losses, event);
            allocations->held++;
        }
    }
    for (guint i = 0; i < sharers->len; i++) {
        heap = sharers->pdata[i];
        if (heap->share > count / SHARERS_MAX)
            g_array_append_vals(heap->payloads, payload, 1);
        heap->share = 0;
    }
}

static void decode(struct decoded_payload *decoded, uint32_t number, struct cursor payload)
{
    decoded->events = decoded->events ?: g_new(struct alloc_event, PAYLOAD_EVENTS_MAX);
    decoded->count = alloc_events_decode(payload, decoded->events);
    decoded->number = number;
}

static bool add_payload(void *context, struct cursor bytes, uint64_t offset)
{
    struct allocations *allocations = context;
    const struct payload payload = {offset, (uint32_t)cursor_left(&bytes),
                                    ++allocations->payload_count};
    struct decoded_payload *decoded = allocations->decoded; // One buffer stays in the CPU's cache.
    decode(decoded, payload.number, bytes);
    // A real event takes more than a bit. Denser ones are copied, and so count towards the limit
    // even if each process has few enough. Otherwise a small file could fill any memory.
    add_events(allocations, decoded->events, decoded->count,
               decoded->count / 8 < payload.size ? &payload : NULL);
    return decoded->count;
}

// All zeros for a log that has none.
static struct attached_header attached_header_of(GBytes *packed)
{
    struct attached_header header = {0};
    ZSTD_DStream *stream = ZSTD_createDStream();
    ZSTD_decompressStream(
        stream, &(ZSTD_outBuffer){&header, sizeof header, 0},
        &(ZSTD_inBuffer){g_bytes_get_data(packed, NULL), g_bytes_get_size(packed), 0});
    ZSTD_freeDStream(stream);
    return header;
}

static bool add_attached(struct allocations *allocations, GBytes *packed)
{
    g_autoptr(GBytes) log = unpack(PACKING_ZSTD, g_bytes_get_data(packed, NULL),
                                   g_bytes_get_size(packed), ATTACHED_SIZE_MAX);
    if (!log)
        return false;
    size_t size;
    const struct alloc_event *events = g_bytes_get_data(log, &size);
    const size_t first = ATTACHED_EVENTS_OFFSET / sizeof *events, count = size / sizeof *events;
    if (count > first)
        add_events(allocations, events + first, count - first, NULL);
    const uint64_t full_at = attached_header_of(packed).full_at;
    if (full_at) {
        allocations->until = full_at;
        allocations->warning = "The log of allocations filled up, and heap memory has no names "
                               "from then on. Record with --alloc-min.";
    }
    return true;
}

struct allocations *allocations_create(const struct recording *recording)
{
    struct allocations *allocations = g_new(struct allocations, 1);
    *allocations = (struct allocations){
        recording->allocs.fd,
        allocations_threshold(recording),
        UINT64_MAX,
        UINT64_MAX,
        .heaps = g_hash_table_new_full(NULL, NULL, NULL, heap_destroy),
        .stacks = intern_table_create_with_values(1, sizeof(uint64_t[ALLOC_FRAMES])),
        .decoded = g_new0(struct decoded_payload, DECODED_KEPT),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .loaded = g_hash_table_new(NULL, NULL)};
    for (unsigned i = 0; i < DECODED_KEPT; i++)
        pthread_mutex_init(&allocations->decoded[i].lock, NULL);
    GBytes *attached = recording_attachment(recording, ATTACHMENT_ALLOCATIONS);
    if (attached ? !add_attached(allocations, attached)
                 : !extension_read_allocations(recording, add_payload, allocations)) {
        allocations->until = 0;
        allocations->warning =
            attached || recording->allocs.fd >= 0
                ? "The log of allocations is damaged, so heap memory has no names."
                : "Heap memory has no names, because the recording was read from a pipe.";
    }
    sort_events(allocations->losses.list, allocations->losses.count);
    return allocations;
}

void allocations_destroy(struct allocations *allocations)
{
    for (unsigned i = 0; i < DECODED_KEPT; i++)
        g_free(allocations->decoded[i].events);
    g_free(allocations->decoded);
    g_hash_table_unref(allocations->loaded);
    g_hash_table_unref(allocations->heaps);
    g_free(allocations->losses.list);
    intern_table_destroy(allocations->stacks);
    g_free(allocations);
}

uint64_t allocations_threshold(const struct recording *recording)
{
    GBytes *attached = recording_attachment(recording, ATTACHMENT_ALLOCATIONS);
    return attached ? attached_header_of(attached).threshold : recording->allocs.threshold;
}

static inline void load_event(struct allocations *allocations, struct heap *heap,
                              const struct alloc_event *event)
{
    const unsigned class = class_of(event);
    struct alloc_list *events = &heap->classes[class];
    if (class < HEAP_CLASS_COUNT && events->count < events->room &&
        event->time < *limit_of(allocations, event))
        events->list[events->count++] = *event;
}

static void load_payload(struct allocations *allocations, struct heap *heap, uint32_t pid,
                         struct payload payload)
{
    struct decoded_payload *decoded = &allocations->decoded[payload.number % DECODED_KEPT];
    pthread_mutex_lock(&decoded->lock);
    if (decoded->number != payload.number) {
        g_autofree uint8_t *bytes = g_malloc(payload.size);
        const ssize_t size = pread(allocations->fd, bytes, payload.size, (off_t)payload.offset);
        decode(decoded, payload.number, cursor_over(bytes, (size_t)MAX(size, 0)));
    }
    for (uint32_t i = 0, owner = 0; i < decoded->count; i++) {
        if (decoded->events[i].kind == ALLOC_OWNER)
            owner = (uint32_t)decoded->events[i].size;
        if (owner == pid)
            load_event(allocations, heap, &decoded->events[i]);
    }
    pthread_mutex_unlock(&decoded->lock);
}

static void load_heap(struct allocations *allocations, struct heap *heap, uint32_t pid)
{
    // The events follow the classes in one allocation.
    const size_t size =
        sizeof(struct alloc_list[HEAP_CLASS_COUNT]) +
        ((size_t)heap->in_payloads + heap->copied.count) * sizeof(struct alloc_event);
    heap->classes = g_malloc(size);
    struct alloc_event *next = (void *)(heap->classes + HEAP_CLASS_COUNT);
    for (unsigned class = 0; class < HEAP_CLASS_COUNT; next += heap->class_counts[class ++])
        heap->classes[class] = (struct alloc_list){next, 0, heap->class_counts[class]};
    for (uint32_t i = 0; i < heap->copied.count; i++)
        load_event(allocations, heap, &heap->copied.list[i]);
    for (guint i = 0; i < heap->payloads->len; i++)
        load_payload(allocations, heap, pid, g_array_index(heap->payloads, struct payload, i));
    for (unsigned class = 0; class < HEAP_CLASS_COUNT; class ++)
        sort_events(heap->classes[class].list, heap->classes[class].count);
}

// Most such heaps are of processes that have ended.
static gboolean unload_if_idle(void *key, G_GNUC_UNUSED void *value, void *now)
{
    struct heap *heap = key;
    const uint64_t time = *(const uint64_t *)now;
    const bool idle = !heap->users && time > heap->used_at && time - heap->used_at > heap->stay;
    if (idle)
        g_clear_pointer(&heap->classes, g_free);
    return idle;
}

// Lets go of `*held`, and puts `heap` there, which then stays loaded. Either may be NULL.
static void swap_held(struct allocations *allocations, struct heap **held, struct heap *heap,
                      uint64_t now)
{
    pthread_mutex_lock(&allocations->lock);
    if (*held)
        (*held)->users--;
    if ((*held = heap)) {
        heap->users++;
        heap->used_at = now;
    }
    if (heap && g_hash_table_add(allocations->loaded, heap)) {
        heap->stay = MIN(heap->stay, UINT64_MAX / 8) * 4 + NS_PER_SECOND / 2;
        allocations->loaded_since_sweep += heap->in_payloads + heap->copied.count + HEAP_WEIGHT;
    }
    if (allocations->loaded_since_sweep > EVENTS_BETWEEN_SWEEPS) {
        g_hash_table_foreach_remove(allocations->loaded, unload_if_idle, &now);
        allocations->loaded_since_sweep = 0;
    }
    pthread_mutex_unlock(&allocations->lock);
}

const struct alloc_list *allocations_hold(struct allocations *allocations, struct heap **held,
                                          uint32_t pid, uint64_t now)
{
    struct heap *heap = g_hash_table_lookup(allocations->heaps, GUINT_TO_POINTER(pid));
    if (heap && heap != *held) {
        swap_held(allocations, held, heap, now);
        pthread_mutex_lock(&heap->loading);
        if (!heap->classes)
            load_heap(allocations, heap, pid);
        pthread_mutex_unlock(&heap->loading);
    }
    return heap ? heap->classes : NULL;
}

void allocations_release(struct allocations *allocations, struct heap *held)
{
    if (held)
        swap_held(allocations, &held, NULL, 0);
}
