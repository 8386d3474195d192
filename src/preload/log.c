// This runs before the constructors of all other libraries, and some of those replace open(),
// mmap() or the clock. So it makes system calls directly.
#include "preload/log.h"

#include "preload/linkage.h"
#include "preload/sampling.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define KNOWN_BITS 13
#define KNOWN_WAYS 4
#define WALKED_FULLY_FROM 65536
// A smaller block's walk ends after so many long functions. That gets out of Rust's format!().
#define SMALL_BLOCK_FUNCTIONS 5
#define FOREIGN_PID UINT32_MAX

// Small blocks leave the last part of each ring to the rarer events, which matter more.
enum priority {
    PRIORITY_LOW,
    PRIORITY_HIGH,
    PRIORITIES
};
static const uint32_t ring_limits[PRIORITIES] = {ALLOC_RING_EVENTS / 8 * 7, ALLOC_RING_EVENTS};

struct alloc_shared *log_shared;
THREAD_LOCAL struct sampling sampling;
static _Alignas(64) uint32_t known_stacks[1 << KNOWN_BITS][KNOWN_WAYS]; // The latest first.
static uint32_t *cached_pid; // On a page that the kernel zeroes in a child, however it is forked.
static bool uses_ticks;
static int (*read_clock)(clockid_t, struct timespec *);

static THREAD_LOCAL struct {
    uint32_t home, ring;          // The ring that it tries first in each pass, and its latest.
    uint32_t pass;                // The recorder's, as last seen. 0 in a new thread.
    uint32_t full_in[PRIORITIES]; // The last pass in which all rings were full.
} thread;

static int read_clock_slowly(clockid_t clock, struct timespec *time)
{
    return (int)syscall(SYS_clock_gettime, clock, time);
}

uint64_t log_time(void)
{
    if (uses_ticks)
        return alloc_read_ticks();
    struct timespec time;
    read_clock(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

// A child that cannot see its parent is in a new pid namespace. Its pid is not the one in its
// samples, and may be that of another process.
static __attribute__((cold, noinline)) uint32_t learn_pid(void)
{
    if (syscall(SYS_getppid) != 0)
        return *cached_pid = (uint32_t)syscall(SYS_getpid);
    log_shared = NULL;
    return FOREIGN_PID;
}

static inline bool may_have_room(struct alloc_shared *shared, enum priority priority)
{
    const uint32_t pass = __atomic_load_n(&shared->passes, __ATOMIC_RELAXED);
    if (__builtin_expect(pass != thread.pass, 0)) {
        if (!thread.pass)
            thread.home = __atomic_fetch_add(&shared->threads, 7, __ATOMIC_RELAXED) % ALLOC_RINGS;
        sampling_allow((uint16_t)(pass - thread.pass) * SAMPLING_WALKS_PER_PASS);
        thread.pass = pass;
        thread.ring = thread.home; // Using few rings keeps more of the program's data cached.
    }
    return thread.full_in[priority] != pass;
}

// An assignment would read the slot for the sake of its bit fields, and wait for the recorder's
// core to give it up.
static inline void store_event(struct alloc_event *slot, const struct alloc_event *event)
{
    uint64_t words[sizeof *event / sizeof(uint64_t)];
    __builtin_memcpy(words, event, sizeof words);
#pragma GCC unroll 4
    for (unsigned i = 0; i < sizeof words / sizeof *words; i++)
        __atomic_store_n((uint64_t *)slot + i, words[i], __ATOMIC_RELAXED);
}

// Writes all of the events to one ring, or none of them.
static inline __attribute__((always_inline)) bool put(struct alloc_shared *shared, uint32_t pid,
                                                      const struct alloc_event *events,
                                                      unsigned count, enum priority priority)
{
    for (unsigned tries = 0; tries < ALLOC_RINGS; tries++) {
        struct alloc_ring *ring = &shared->rings[thread.ring];
        uint32_t nobody = 0;
        if (__atomic_compare_exchange_n(&ring->holder, &nobody, pid, false, __ATOMIC_ACQUIRE,
                                        __ATOMIC_RELAXED)) {
            uint32_t head = ring->head;
            const uint32_t used = head - __atomic_load_n(&ring->tail, __ATOMIC_ACQUIRE);
            const bool fits = used + count < ring_limits[priority];
            if (fits) {
                if (ring->owner != pid) {
                    // It is 0 meanwhile, in case this process is killed.
                    __atomic_store_n(&ring->owner, 0, __ATOMIC_RELAXED);
                    ring->events[head++ % ALLOC_RING_EVENTS] =
                        (struct alloc_event){.size = pid, .kind = ALLOC_OWNER};
                }
                for (unsigned i = 0; i < count; i++)
                    store_event(&ring->events[head++ % ALLOC_RING_EVENTS], &events[i]);
                __builtin_prefetch(&ring->events[(head + 8) % ALLOC_RING_EVENTS], 1, 0);
                __atomic_store_n(&ring->head, head, __ATOMIC_RELEASE);
                __atomic_store_n(&ring->owner, pid, __ATOMIC_RELEASE);
            }
            __atomic_store_n(&ring->holder, 0, __ATOMIC_RELEASE);
            if (fits)
                return true;
        }
        thread.ring = (thread.ring + 1) % ALLOC_RINGS;
    }
    thread.full_in[priority] = thread.pass;
    return false;
}

static __attribute__((noinline)) void drop(struct alloc_shared *shared, enum alloc_loss kind,
                                           uint32_t pid, uint64_t address, uint64_t size)
{
    const uint64_t last = address + (size ?: 1) - 1;
    uint64_t pages = (last >> ALLOC_LOSS_PAGE_BITS) - (address >> ALLOC_LOSS_PAGE_BITS) + 1;
    for (pages = pages < ALLOC_LOSS_PAGES ? pages : ALLOC_LOSS_PAGES; pages > 0;) {
        const uint32_t bit = alloc_loss_bit(kind, pid, address);
        const uint64_t count = pages < 64 - bit % 64 ? pages : 64 - bit % 64;
        const uint64_t mask = UINT64_MAX >> (64 - count) % 64 << bit % 64;
        if (~__atomic_load_n(&shared->losses[bit / 64], __ATOMIC_RELAXED) & mask)
            __atomic_fetch_or(&shared->losses[bit / 64], mask, __ATOMIC_RELAXED);
        pages -= count;
        address += count << ALLOC_LOSS_PAGE_BITS;
    }
    __atomic_fetch_add(&shared->rings[thread.home].dropped, 1, __ATOMIC_RELEASE);
}

static bool put_frames(struct alloc_shared *shared, uint32_t pid, const struct stack *stack,
                       enum priority priority)
{
    struct alloc_event events[ALLOC_FRAMES];
    unsigned kept = 0;
    for (unsigned i = 0; i < stack->count; i++) {
        if (!linkage_is_own_code(stack->frames[i])) {
            events[kept] =
                (struct alloc_event){0, stack->frames[i], stack->hash, kept, ALLOC_FRAME};
            kept++;
        }
    }
    return put(shared, pid, events, kept, priority);
}

// Walks the stack, and logs its frames unless that has been done. Returns its hash, or 0.
static __attribute__((noinline)) uint64_t put_stack(struct alloc_shared *shared, uint32_t pid,
                                                    struct call call, unsigned functions,
                                                    struct cached_stack *cached_stack,
                                                    enum priority priority)
{
    struct stack stack;
    stack_walk(call, functions, &stack);
    uint32_t *set = known_stacks[stack.hash >> (64 - KNOWN_BITS)];
    const uint32_t tag = (uint32_t)stack.hash;
    unsigned way = 0;
    while (way < KNOWN_WAYS && __atomic_load_n(&set[way], __ATOMIC_RELAXED) != tag)
        way++;
    if (way == KNOWN_WAYS) {
        if (!put_frames(shared, pid, &stack, priority))
            return 0;
        for (; --way > 0;)
            __atomic_store_n(&set[way], __atomic_load_n(&set[way - 1], __ATOMIC_RELAXED),
                             __ATOMIC_RELAXED);
        __atomic_store_n(set, tag, __ATOMIC_RELAXED);
    }
    cached_stack_set(cached_stack, &stack);
    return stack.hash;
}

static inline bool put_block(struct alloc_shared *shared, uint32_t pid, uintptr_t address,
                             size_t size, struct call call)
{
    const enum priority priority = size < alloc_free_logged_from(0) ? PRIORITY_LOW : PRIORITY_HIGH;
    if (!may_have_room(shared, priority))
        return false;
    const unsigned functions = size < WALKED_FULLY_FROM ? SMALL_BLOCK_FUNCTIONS : ALLOC_FRAMES;
    struct cached_stack *cached_stack = cached_stack_of(call, functions, size);
    const uint64_t time = log_time();
    uint64_t hash = 0;
    if (priority == PRIORITY_HIGH || shared->threshold ||
        sampling_picks((uint16_t)size, (uint32_t)(time * STACK_SCATTER >> 32))) {
        hash = cached_stack_check(cached_stack, call);
        if (!hash) {
            sampling_see_walk();
            hash = put_stack(shared, pid, call, functions, cached_stack, priority);
        }
        if (!hash)
            return false;
    }
    // A block without a stack is still logged, to end the name of the last one at its address.
    const struct alloc_event event = {time, address, hash, size & ALLOC_SIZE_MASK, ALLOC_BLOCK};
    return put(shared, pid, &event, 1, priority);
}

void log_block(uintptr_t address, size_t size, struct call call)
{
    const uint32_t pid = *cached_pid ?: learn_pid();
    if (log_shared && !put_block(log_shared, pid, address, size, call))
        drop(log_shared, ALLOC_LOST_BLOCK, pid, address, size);
}

void log_free(uintptr_t address, size_t size, uint64_t time)
{
    const uint32_t pid = *cached_pid ?: learn_pid();
    const struct alloc_event event = {time, address, 0, size & ALLOC_SIZE_MASK, ALLOC_FREE};
    if (log_shared && !(may_have_room(log_shared, PRIORITY_HIGH) &&
                        put(log_shared, pid, &event, 1, PRIORITY_HIGH)))
        drop(log_shared, ALLOC_LOST_FREE, pid, address, size);
}

// NULL if it fails.
static void *map(size_t size, int flags, long fd, int advice)
{
    void *bytes = (void *)syscall(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE, flags, fd, 0L);
    if (bytes == MAP_FAILED)
        return NULL;
    if (syscall(SYS_madvise, bytes, size, advice) == 0)
        return bytes;
    syscall(SYS_munmap, bytes, size);
    return NULL;
}

static struct alloc_shared *map_rings(const char *path)
{
    const long fd = syscall(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (fd < 0)
        return NULL;
    // A process that outlives the recorder may find some other file at that path.
    const long seals = syscall(SYS_fcntl, fd, F_GET_SEALS);
    const bool is_ours = seals > 0 && seals & F_SEAL_SHRINK &&
                         syscall(SYS_lseek, fd, 0L, SEEK_END) == sizeof(struct alloc_shared);
    void *rings = is_ours ? map(sizeof(struct alloc_shared), MAP_SHARED, fd, MADV_DONTDUMP) : NULL;
    syscall(SYS_close, fd);
    return rings;
}

void log_open(const char *path, enum alloc_reach reach)
{
    read_clock = linkage_find_before("__vdso_clock_gettime")
                     ?: linkage_find_before("__kernel_clock_gettime") ?: (void *)read_clock_slowly;
    cached_pid = map(sizeof *cached_pid, MAP_PRIVATE | MAP_ANONYMOUS, -1, MADV_WIPEONFORK);
    const uint32_t pid = cached_pid ? learn_pid() : FOREIGN_PID;
    struct alloc_shared *shared = pid != FOREIGN_PID ? map_rings(path) : NULL;
    if (!shared)
        return;
    uses_ticks = shared->uses_ticks;
    // exec() ends the other threads wherever they are.
    for (unsigned i = 0; i < ALLOC_RINGS; i++) {
        if (__atomic_load_n(&shared->rings[i].holder, __ATOMIC_RELAXED) == pid)
            __atomic_store_n(&shared->rings[i].holder, 0, __ATOMIC_RELEASE);
    }
    const struct alloc_event begin = {log_time(), .stack = reach, .kind = ALLOC_BEGIN};
    if (!may_have_room(shared, PRIORITY_HIGH) || !put(shared, pid, &begin, 1, PRIORITY_HIGH))
        __atomic_fetch_add(&shared->rings[thread.home].dropped, 1, __ATOMIC_RELEASE);
    if (reach == ALLOC_REACH_SANITIZER)
        syscall(SYS_munmap, shared, sizeof *shared);
    else
        log_shared = shared;
}
