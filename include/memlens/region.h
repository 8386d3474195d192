/* Marks named phases of a C or C++ program, for `memlens report --by region`.
 *
 *     memlens_region_begin("parse");
 *     ...
 *     memlens_region_end();
 *
 * or MEMLENS_REGION("parse"); which lasts to the end of its block. Regions nest, and each thread
 * has its own. There is nothing to link. Unless memlens started the program, a mark only tests a
 * pointer. Otherwise it writes the time to shared memory, and only a thread's first makes a system
 * call. Marks that find no room are counted, and the report tells of them. */
#ifndef MEMLENS_REGION_H
#define MEMLENS_REGION_H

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

/* Programs are built with this layout. Another would need a variable of another name. */
#define MEMLENS_REGION_VARIABLE "MEMLENS_REGION_LOG"

enum {
    MEMLENS_NAME_SIZE = 56, /* Longer names are cut. */
    MEMLENS_NAMES = 4096,
    MEMLENS_THREADS = 1024,
    MEMLENS_MARKS = 131072,
    MEMLENS_TIME_SHIFT = 16, /* A mark is the time, and below that the region that begins then. */
    MEMLENS_OUTSIDE = 0,
    MEMLENS_DROPPED = 1
};

struct memlens_name {
    uint32_t state; /* 0 if it is free, 1 while it is written, and then 2. */
    uint32_t outer;
    char text[MEMLENS_NAME_SIZE];
};

struct memlens_ring {
    uint32_t tid; /* 0 if it is free. */
    uint32_t head, tail;
    uint32_t region;
    uint32_t unnamed; /* How many open regions found no room for their names. */
    uint32_t program; /* Tells a thread from what it was before an exec. */
    uint32_t padding[10];
};

struct memlens_log {
    uint64_t dropped;
    uint64_t padding[7];
    struct memlens_ring rings[MEMLENS_THREADS];
    struct memlens_name names[MEMLENS_NAMES];
    uint64_t marks[MEMLENS_THREADS][MEMLENS_MARKS];
};

#ifndef MEMLENS_REGION_LAYOUT_ONLY

struct memlens_thread {
    struct memlens_ring *ring;
    uint32_t at_fork; /* The region that a child begins in. */
    uint32_t refused; /* It found no ring. */
};

/* Weak, so that the files of a program share them. A library with its own finds the same rings. */
extern struct memlens_log *memlens_log_;
extern __thread struct memlens_thread memlens_thread_;
__attribute__((weak)) struct memlens_log *memlens_log_;
__attribute__((weak)) __thread struct memlens_thread memlens_thread_;

/* Strict ISO C hides these two. */
extern int memlens_clock_(int, long[2]) __asm__("clock_gettime");
extern long memlens_syscall_(long, ...) __asm__("syscall");

static __inline__ struct memlens_ring *memlens_claim_ring_(void)
{
    const uint32_t tid = (uint32_t)memlens_syscall_(SYS_gettid);
    struct memlens_ring *const rings = memlens_log_->rings, *ring = NULL;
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
    struct memlens_thread *thread = &memlens_thread_;
    if (__builtin_expect(!memlens_log_, 1))
        return NULL;
    if (!thread->ring && !thread->refused)
        thread->refused = !(thread->ring = memlens_claim_ring_());
    if (!thread->ring)
        __atomic_fetch_add(&memlens_log_->dropped, 1, __ATOMIC_RELAXED);
    return thread->ring;
}

/* The last free place in a ring says that the marks after it were dropped. */
static __inline__ void memlens_mark_(struct memlens_ring *ring)
{
    const int monotonic = 1;
    const uint32_t room =
        MEMLENS_MARKS - (ring->head - __atomic_load_n(&ring->tail, __ATOMIC_ACQUIRE));
    const uint32_t region = room < 2 || ring->unnamed ? (uint32_t)MEMLENS_DROPPED : ring->region;
    long now[2];
    if (region == MEMLENS_DROPPED)
        __atomic_fetch_add(&memlens_log_->dropped, 1, __ATOMIC_RELAXED);
    if (!room)
        return;
    memlens_clock_(monotonic, now);

    memlens_log_->marks[ring - memlens_log_->rings][ring->head % MEMLENS_MARKS] =
        ((uint64_t)now[0] * 1000000000 + (uint64_t)now[1]) << MEMLENS_TIME_SHIFT | region;
    __atomic_store_n(&ring->head, ring->head + 1, __ATOMIC_RELEASE);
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
        struct memlens_name *name = &memlens_log_->names[index];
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
            ring->region = memlens_log_->names[ring->region].outer;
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
    memlens_thread_.at_fork = memlens_thread_.ring ? memlens_thread_.ring->region : 0;
}

static __inline__ void memlens_after_fork_(void)
{
    struct memlens_ring *ring;
    memlens_thread_.ring = NULL;
    if (memlens_thread_.at_fork && (ring = memlens_own_ring_())) {
        ring->region = memlens_thread_.at_fork;
        memlens_mark_(ring);
    }
}

/* A process that outlives memlens may find some other file at the path, but none that is sealed. */
__attribute__((constructor(101))) static void memlens_open_log_(void)
{
    const int get_seals = 1034;
    const char *path =
        memlens_log_ || getauxval(AT_SECURE) ? NULL : getenv(MEMLENS_REGION_VARIABLE);
    const int fd = path ? open(path, O_RDWR) : -1;
    void *log = MAP_FAILED;
    if (fd < 0)
        return;
    if (fcntl(fd, get_seals) > 1 && lseek(fd, 0, SEEK_END) == (off_t)sizeof *memlens_log_)
        log = mmap(NULL, sizeof *memlens_log_, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    if (log != MAP_FAILED && pthread_atfork(memlens_before_fork_, NULL, memlens_after_fork_) == 0)
        memlens_log_ = (struct memlens_log *)log;
}

#endif

#ifdef __cplusplus
}
#endif

#endif
