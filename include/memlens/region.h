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
    uint32_t padding[13];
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
    uint32_t region;
    uint32_t unnamed; /* How many open regions found no room for their names. */
    uint32_t refused; /* It found no ring. */
};

/* Weak, so that all files of a program share them. */
extern struct memlens_log *memlens_log_;
extern __thread struct memlens_thread memlens_thread_;
__attribute__((weak)) struct memlens_log *memlens_log_;
__attribute__((weak)) __thread struct memlens_thread memlens_thread_;

/* Strict ISO C hides these two. */
extern int memlens_clock_(int, long[2]) __asm__("clock_gettime");
extern long memlens_syscall_(long, ...) __asm__("syscall");

static __inline__ void memlens_claim_ring_(struct memlens_thread *thread)
{
    const uint32_t tid = (uint32_t)memlens_syscall_(SYS_gettid);
    unsigned i;
    for (i = 0; i < MEMLENS_THREADS && !thread->ring; i++) {
        uint32_t *owner = &memlens_log_->rings[i].tid;
        if (__sync_bool_compare_and_swap(owner, 0, tid))
            thread->ring = &memlens_log_->rings[i];
    }
    thread->refused = !thread->ring;
}

/* The last free place in a ring says that the marks after it were dropped. */
static __inline__ void memlens_mark_(struct memlens_thread *thread)
{
    const int monotonic = 1;
    uint32_t room = 0, region;
    long now[2];
    if (!thread->ring && !thread->refused)
        memlens_claim_ring_(thread);
    if (thread->ring)
        room = MEMLENS_MARKS -
               (thread->ring->head - __atomic_load_n(&thread->ring->tail, __ATOMIC_ACQUIRE));
    region = room < 2 || thread->unnamed ? (uint32_t)MEMLENS_DROPPED : thread->region;
    if (region == MEMLENS_DROPPED)
        __atomic_fetch_add(&memlens_log_->dropped, 1, __ATOMIC_RELAXED);
    if (!room)
        return;
    memlens_clock_(monotonic, now);
    memlens_log_->marks[thread->ring - memlens_log_->rings][thread->ring->head % MEMLENS_MARKS] =
        ((uint64_t)now[0] * 1000000000 + (uint64_t)now[1]) << MEMLENS_TIME_SHIFT | region;
    __atomic_store_n(&thread->ring->head, thread->ring->head + 1, __ATOMIC_RELEASE);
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
    if (__builtin_expect(memlens_log_ != NULL, 0)) {
        struct memlens_thread *thread = &memlens_thread_;
        const uint32_t region =
            thread->unnamed ? (uint32_t)MEMLENS_DROPPED : memlens_find_name_(thread->region, name);
        if (region == MEMLENS_DROPPED)
            thread->unnamed++;
        else
            thread->region = region;
        memlens_mark_(thread);
    }
}

static __inline__ void memlens_region_end(void)
{
    if (__builtin_expect(memlens_log_ != NULL, 0)) {
        struct memlens_thread *thread = &memlens_thread_;
        if (thread->unnamed)
            thread->unnamed--;
        else
            thread->region = memlens_log_->names[thread->region].outer;
        memlens_mark_(thread);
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

static __inline__ void memlens_after_fork_(void)
{
    memlens_thread_.ring = NULL;
    if (memlens_thread_.region)
        memlens_mark_(&memlens_thread_);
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
    if (log != MAP_FAILED && pthread_atfork(NULL, NULL, memlens_after_fork_) == 0)
        memlens_log_ = (struct memlens_log *)log;
}

#endif

#ifdef __cplusplus
}
#endif

#endif
