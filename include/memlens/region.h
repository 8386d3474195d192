/* Marks named phases of a C or C++ program, for `memlens report --by region`.
 *
 *     memlens_region_begin("parse");
 *     ...
 *     memlens_region_end();
 *
 * or MEMLENS_REGION("parse"); which lasts to the end of its block. Regions nest, and each thread
 * has its own. There is nothing to link. Unless memlens started the program, a mark only tests a
 * pointer. Otherwise it writes the time to 2.4 MB of shared memory, which memlens empties as the
 * program runs. Only a thread's first mark makes a system call, and none waits. Marks that find no
 * room are counted, and the report tells of them. */
#ifndef MEMLENS_REGION_H
#define MEMLENS_REGION_H

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The rest of this file is not for users, apart from the three names above.
 *
 * Built programs keep the layout that they were built with, so it can only be extended. */
#define MEMLENS_REGION_VARIABLE "MEMLENS_REGION_LOG"

enum {
    MEMLENS_NAME_SIZE = 56, /* Longer names are cut. */
    MEMLENS_NAMES = 4096,
    MEMLENS_THREADS = 1024,
    MEMLENS_LAYOUT = 0x32474552, /* "REG2" */
    MEMLENS_CHUNKS = 2048,
    MEMLENS_SPARE_CHUNKS = 256, /* Threads that have many marks waiting leave these to the rest. */
    MEMLENS_CHUNK_MARKS = 128,
    MEMLENS_TIME_SHIFT = 16, /* A mark is the time, and below that the region that begins then. */
    MEMLENS_OUTSIDE = 0,
    MEMLENS_DROPPED = 1
};

struct memlens_name {
    uint32_t state; /* 0 if it is free, 1 while it is written, and then 2. */
    uint32_t outer;
    char text[MEMLENS_NAME_SIZE];
};

/* A thread's place in the log. */
struct memlens_ring {
    uint32_t tid; /* 0 if it is free. */
    uint32_t unused[2];
    uint32_t region;
    uint32_t unnamed; /* How many open regions found no room for their names. */
    uint32_t program; /* Tells a thread from what it was before an exec. */
    uint32_t padding[10];
};

/* A thread's marks, in a list of chunks. The thread appends chunks, and memlens frees them. */
struct memlens_queue {
    uint32_t head, tail;  /* How many marks have been written, and read. */
    uint32_t first, last; /* Chunks. `first` is MEMLENS_CHUNKS until there is one. */
    uint32_t room;        /* How many more marks fit in the list. */
    uint32_t failed;      /* The value of `drains` when the thread last found no chunk. */
    uint32_t current;     /* The chunk that is being filled. */
    uint32_t padding[9];
};

struct memlens_summary {
    uint64_t dropped;  /* Marks. */
    uint32_t layout;   /* MEMLENS_LAYOUT. With any other, the program makes no marks. */
    uint32_t drains;   /* How often memlens has freed chunks, from 1. */
    uint32_t unmapped; /* How many programs had no memory for the log. */
    uint32_t padding[11];
};

struct memlens_shared {
    struct memlens_summary summary;
    struct memlens_ring rings[MEMLENS_THREADS];
    struct memlens_name names[MEMLENS_NAMES];
    struct memlens_queue queues[MEMLENS_THREADS]; /* One for each ring. */
    uint16_t owners[MEMLENS_CHUNKS];              /* 0 if it is free, or else its queue plus 1. */
    uint16_t next[MEMLENS_CHUNKS];
    uint64_t chunks[MEMLENS_CHUNKS][MEMLENS_CHUNK_MARKS];
};

#ifndef MEMLENS_REGION_LAYOUT_ONLY

struct memlens_thread {
    struct memlens_ring *ring;
    uint32_t at_fork; /* The region that a child begins in. */
    uint32_t refused; /* It found no ring. */
};

/* Weak, so that the files of a program share them. A library with its own finds the same rings.
 * Older objects may define memlens_log_ and memlens_thread_, so those names must not be used. */
extern struct memlens_shared *memlens_shared_;
extern __thread struct memlens_thread memlens_self_;
__attribute__((weak)) struct memlens_shared *memlens_shared_;
__attribute__((weak)) __thread struct memlens_thread memlens_self_;

/* Strict ISO C hides these two. */
extern int memlens_clock_(int, long[2]) __asm__("clock_gettime");
extern long memlens_syscall_(long, ...) __asm__("syscall");

static __inline__ struct memlens_ring *memlens_claim_ring_(void)
{
    const uint32_t tid = (uint32_t)memlens_syscall_(SYS_gettid);
    struct memlens_ring *const rings = memlens_shared_->rings, *ring = NULL;
    const uint32_t program = (uint32_t)(getauxval(AT_RANDOM) ^ getauxval(AT_ENTRY) >> 4);
    uint32_t i;
    for (i = 0; i < MEMLENS_THREADS && !ring; i++)
        ring = __atomic_load_n(&rings[i].tid, __ATOMIC_ACQUIRE) == tid ? &rings[i] : NULL;
    if (ring && ring->program == program)
        return ring;
    for (i = 0; i < MEMLENS_THREADS && !ring; i++)
        ring = __sync_bool_compare_and_swap(&rings[i].tid, 0, tid) ? &rings[i] : NULL;
    if (ring) {
        ring->region = ring->unnamed = 0;
        ring->program = program;
    }
    return ring;
}

/* NULL where the mark is to be left out. */
static __inline__ struct memlens_ring *memlens_own_ring_(void)
{
    struct memlens_thread *thread = &memlens_self_;
    if (__builtin_expect(!memlens_shared_, 1))
        return NULL;
    if (!thread->ring && !thread->refused)
        thread->refused = !(thread->ring = memlens_claim_ring_());
    if (!thread->ring)
        __atomic_fetch_add(&memlens_shared_->summary.dropped, 1, __ATOMIC_RELAXED);
    return thread->ring;
}

/* Appends a chunk to a queue, if one is free. */
static __inline__ void memlens_grow_(struct memlens_queue *queue)
{
    struct memlens_shared *const shared = memlens_shared_;
    const uint16_t owner = (uint16_t)(queue - shared->queues + 1);
    const uint32_t drains = __atomic_load_n(&shared->summary.drains, __ATOMIC_ACQUIRE);
    const uint32_t waiting = queue->head - __atomic_load_n(&queue->tail, __ATOMIC_RELAXED);
    const uint32_t lowest = waiting > MEMLENS_CHUNK_MARKS ? (uint32_t)MEMLENS_SPARE_CHUNKS : 0;
    uint32_t chunk;
    if (queue->failed == drains)
        return;
    for (chunk = MEMLENS_CHUNKS; chunk-- > lowest;) {
        if (__atomic_load_n(&shared->owners[chunk], __ATOMIC_RELAXED) ||
            !__sync_bool_compare_and_swap(&shared->owners[chunk], 0, owner))
            continue;
        if (queue->first == MEMLENS_CHUNKS)
            queue->first = chunk;
        else
            shared->next[queue->last % MEMLENS_CHUNKS] = (uint16_t)chunk;
        queue->last = chunk;
        queue->room += MEMLENS_CHUNK_MARKS;
        return;
    }
    queue->failed = drains;
}

/* The last free place in a queue says that the marks after it were dropped. */
static __inline__ void memlens_mark_(const struct memlens_ring *ring)
{
    const int monotonic = 1;
    struct memlens_shared *const shared = memlens_shared_;
    struct memlens_queue *const queue = &shared->queues[ring - shared->rings];
    const uint32_t place = queue->head % MEMLENS_CHUNK_MARKS;
    uint32_t region;
    long now[2];
    if (queue->room < 2)
        memlens_grow_(queue);
    region = queue->room < 2 || ring->unnamed ? (uint32_t)MEMLENS_DROPPED : ring->region;
    if (region == MEMLENS_DROPPED)
        __atomic_fetch_add(&shared->summary.dropped, 1, __ATOMIC_RELAXED);
    if (!queue->room)
        return;
    if (!place)
        queue->current = queue->last;
    memlens_clock_(monotonic, now);
    shared->chunks[queue->current % MEMLENS_CHUNKS][place] =
        ((uint64_t)now[0] * 1000000000 + (uint64_t)now[1]) << MEMLENS_TIME_SHIFT | region;
    queue->room--;
    __atomic_store_n(&queue->head, queue->head + 1, __ATOMIC_RELEASE);
}

/* Two threads may each add the same name, which does no harm. */
static __inline__ uint32_t memlens_find_name_(uint32_t outer, const char *text)
{
    uint32_t hash = outer, size, tries;
    for (size = 0; size < MEMLENS_NAME_SIZE - 1 && text[size]; size++)
        hash = hash * 31 + (unsigned char)text[size];
    hash = hash * 0x9e3779b1U >> 16;
    for (tries = 0; tries < 64; tries++) {
        const uint32_t index = ((hash + tries) % MEMLENS_NAMES);
        struct memlens_name *name = &memlens_shared_->names[index];
        const uint32_t state = __atomic_load_n(&name->state, __ATOMIC_ACQUIRE);
        if (state == 2 && name->outer == outer && !name->text[size] &&
            memcmp(name->text, text, size) == 0)
            return index;
        if (index > MEMLENS_DROPPED && !state && __sync_bool_compare_and_swap(&name->state, 0, 1)) {
            name->outer = outer;
            memcpy(name->text, text, size);
            __atomic_store_n(&name->state, 2, __ATOMIC_RELEASE);
            return index;
        }
    }
    return MEMLENS_DROPPED;
}

static __inline__ void memlens_region_begin(const char *name)
{
    struct memlens_ring *ring = memlens_own_ring_();
    if (ring) {
        const uint32_t region =
            ring->unnamed ? (uint32_t)MEMLENS_DROPPED : memlens_find_name_(ring->region, name);
        if (region == MEMLENS_DROPPED)
            ring->unnamed++;
        else
            ring->region = region;
        memlens_mark_(ring);
    }
}

static __inline__ void memlens_region_end(void)
{
    struct memlens_ring *ring = memlens_own_ring_();
    if (ring) {
        if (ring->unnamed)
            ring->unnamed--;
        else
            ring->region = memlens_shared_->names[ring->region].outer;
        memlens_mark_(ring);
    }
}

static __inline__ void memlens_leave_block_(const int *unused)
{
    (void)unused;
    memlens_region_end();
}

#define MEMLENS_JOIN_(a, b) a##b
#define MEMLENS_VARIABLE_(line) MEMLENS_JOIN_(memlens_region_, line)
#define MEMLENS_REGION(name)                                                                       \
    __attribute__((cleanup(memlens_leave_block_), unused)) const int MEMLENS_VARIABLE_(__LINE__) = \
        (memlens_region_begin(name), 0)

static __inline__ void memlens_before_fork_(void)
{
    memlens_self_.at_fork = memlens_self_.ring ? memlens_self_.ring->region : 0;
}

static __inline__ void memlens_after_fork_(void)
{
    struct memlens_ring *ring;
    memlens_self_.ring = NULL;
    if (memlens_self_.at_fork && (ring = memlens_own_ring_())) {
        ring->region = memlens_self_.at_fork;
        memlens_mark_(ring);
    }
}

/* NULL if that fails. The log stays out of core dumps. */
static __inline__ void *memlens_map_(int fd, size_t size)
{
    const long dont_dump = 16;
    void *const bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (bytes == MAP_FAILED)
        return NULL;
    memlens_syscall_(SYS_madvise, bytes, size, dont_dump);
    return bytes;
}

/* The summary is mapped first, so that a failure to map the rest can be reported. */
static __inline__ void memlens_attach_(int fd)
{
    struct memlens_summary *summary = (struct memlens_summary *)memlens_map_(fd, sizeof *summary);
    if (!summary)
        return;
    if (summary->layout == MEMLENS_LAYOUT) {
        void *const shared = memlens_map_(fd, sizeof *memlens_shared_);
        if (shared && pthread_atfork(memlens_before_fork_, NULL, memlens_after_fork_) == 0)
            memlens_shared_ = (struct memlens_shared *)shared;
        else
            __atomic_fetch_add(&summary->unmapped, 1, __ATOMIC_RELAXED);
    }
    munmap(summary, sizeof *summary);
}

/* A process that outlives memlens may find some other file at the path. So it looks at the name,
 * since merely opening a device or a FIFO has effects. */
__attribute__((constructor(101))) static void memlens_open_log_(void)
{
    static const char name[] = "/memfd:memlens (deleted)";
    const long current_folder = -100;
    const int get_seals = 1034;
    const char *path =
        memlens_shared_ || getauxval(AT_SECURE) ? NULL : getenv(MEMLENS_REGION_VARIABLE);
    const int saved_errno = errno;
    char link[sizeof name];
    int fd = -1;
    if (path &&
        memlens_syscall_(SYS_readlinkat, current_folder, path, link, sizeof link) ==
            (long)sizeof name - 1 &&
        memcmp(link, name, sizeof name - 1) == 0)
        fd = open(path, O_RDWR);
    if (fd >= 0) {
        if (fcntl(fd, get_seals) > 1 && lseek(fd, 0, SEEK_END) >= (off_t)sizeof *memlens_shared_)
            memlens_attach_(fd);
        close(fd);
    }
    errno = saved_errno;
}

#endif

#ifdef __cplusplus
}
#endif

#endif
