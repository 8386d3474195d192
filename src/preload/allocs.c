// Preloaded by `memlens record --allocs`: logs each allocation with the stack that made it. It
// takes no lock, and its log is shared memory, so threads, fork, exec and a crash lose nothing.
#include "memlens/alloc_log.h"
#include "preload/stack.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))
#define STACK_BITS 15
#define WALKED_FULLY_FROM 65536
// A smaller block's walk ends after so many long functions. That gets out of Rust's format!().
#define SMALL_BLOCK_FUNCTIONS 5
// Freeing a smaller block is not logged: the next allocation at its address replaces it.
#define FREE_LOGGED_FROM 4096

static struct alloc_header *header;
static uint32_t known_stacks[1 << STACK_BITS];
static pid_t parent;
static __thread __attribute__((tls_model("initial-exec"))) struct {
    struct alloc_event *next, *end;
    bool busy; // Set inside the allocator or this file, so that nested calls are not logged.
} thread;

static uint64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static void add_event(enum alloc_kind kind, uint64_t time, uint64_t address, uint64_t stack,
                      uint64_t size)
{
    if (thread.next == thread.end) {
        const uint64_t chunk = 1 + __atomic_fetch_add(&header->chunks, 1, __ATOMIC_RELAXED);
        if (chunk >= ALLOC_LOG_SIZE / ALLOC_CHUNK_SIZE) {
            header->full_at = header->full_at ?: now();
            return;
        }
        thread.next = (struct alloc_event *)header + chunk * ALLOC_CHUNK_EVENTS;
        thread.end = thread.next + ALLOC_CHUNK_EVENTS;
        *thread.next++ = (struct alloc_event){.size = (uint32_t)getpid(), .kind = ALLOC_OWNER};
    }
    __builtin_prefetch(thread.next + 8, 1,
                       0); // The log must not push the program's data out of the caches.
    *thread.next++ =
        (struct alloc_event){time, address, stack, size & ((UINT64_C(1) << 56) - 1), kind & 0xff};
}

static bool enter(void)
{
    if (thread.busy || !header || header->full_at || header->closed)
        return false;
    return thread.busy = true;
}

static inline __attribute__((always_inline)) void *leave(bool entered, void *block, size_t size,
                                                         struct call call)
{
    const int failure = errno;
    if (entered && block && block != MAP_FAILED && size >= header->threshold) {
        uintptr_t frames[ALLOC_FRAMES];
        const unsigned count =
            stack_walk(call.back, call.stack, frames, ALLOC_FRAMES,
                       size < WALKED_FULLY_FROM ? SMALL_BLOCK_FUNCTIONS : ALLOC_FRAMES);
        uint64_t hash = 0;
        for (unsigned i = 0; i < count; i++)
            hash = ((hash ^ hash >> 31) + frames[i]) * UINT64_C(0x9e3779b97f4a7c15);
        uint32_t *known = &known_stacks[hash >> (64 - STACK_BITS)];
        if (__atomic_load_n(known, __ATOMIC_RELAXED) != (uint32_t)(hash >> STACK_BITS)) {
            // The innermost come last, so that they win in a reader that keeps fewer frames.
            for (unsigned i = count; i-- > 0;)
                add_event(ALLOC_FRAME, 0, frames[i], hash, i);
            __atomic_store_n(known, (uint32_t)(hash >> STACK_BITS), __ATOMIC_RELAXED);
        }
        add_event(ALLOC_BLOCK, now(), (uintptr_t)block, hash, size);
    }
    thread.busy &= !entered;
    errno = failure;
    return block;
}

static bool needs_end(size_t size)
{
    return size >= (header->threshold ?: FREE_LOGGED_FROM);
}

// The program's own allocator. dlsym() may call free() once it has failed, so all are found at the
// first call of any. Since glibc 2.34, it does not allocate when it succeeds.
#define EACH_FUNCTION(DO)                                                                          \
    DO(free)                                                                                       \
    DO(malloc)                                                                                     \
    DO(calloc) DO(realloc) DO(aligned_alloc) DO(memalign) DO(valloc) DO(posix_memalign) DO(mmap64)
#define DECLARE(name) __typeof__(name) *name;
#define FIND(name) next.name = dlsym(RTLD_NEXT, #name);

static struct {
    EACH_FUNCTION(DECLARE)
} next;

static void find_next(void){EACH_FUNCTION(FIND)}

#define NEXT(name) (next.name ?: (find_next(), next.name))

#define FOLLOW(expression, size)                                                                   \
    ({                                                                                             \
        const bool entered = enter();                                                              \
        void *block = expression;                                                                  \
        leave(entered, block, size, THIS_CALL);                                                    \
    })

EXPORT void *malloc(size_t size)
{
    return FOLLOW(NEXT(malloc)(size), size);
}

EXPORT void *calloc(size_t nmemb, size_t size)
{
    return FOLLOW(NEXT(calloc)(nmemb, size), nmemb * size);
}

EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
    return FOLLOW(NEXT(aligned_alloc)(alignment, size), size);
}

EXPORT void *memalign(size_t alignment, size_t size)
{
    return FOLLOW(NEXT(memalign)(alignment, size), size);
}

EXPORT void *valloc(size_t size)
{
    return FOLLOW(NEXT(valloc)(size), size);
}

EXPORT int posix_memalign(void **memptr, size_t alignment, size_t size)
{
    int failure;
    FOLLOW((failure = NEXT(posix_memalign)(memptr, alignment, size)) ? NULL : *memptr, size);
    return failure;
}

EXPORT void *realloc(void *ptr, size_t size)
{
    const bool entered = enter();
    const uintptr_t old = (uintptr_t)ptr;
    // The time is taken first, since another thread may get the old block at once.
    const uint64_t ended = entered && ptr && needs_end(malloc_usable_size(ptr)) ? now() : 0;
    void *block = NEXT(realloc)(ptr, size);
    if (ended && (block || !size))
        add_event(ALLOC_FREE, ended, old, 0, 0);
    return leave(entered, block, size, THIS_CALL);
}

EXPORT void free(void *ptr)
{
    const bool entered = ptr && enter();
    if (entered && needs_end(malloc_usable_size(ptr)))
        add_event(ALLOC_FREE, now(), (uintptr_t)ptr, 0, 0);
    NEXT(free)(ptr);
    thread.busy &= !entered;
}

// With 64-bit offsets, this is mmap64 to the linker. Mapped files have names of their own.
EXPORT void *mmap(void *addr, size_t len, int prot, int flags, int fd, off_t offset)
{
    const bool entered = flags & MAP_ANONYMOUS && enter();
    return leave(entered, NEXT(mmap64)(addr, len, prot, flags, fd, offset), len, THIS_CALL);
}

#ifdef __LP64__
EXPORT __typeof__(mmap) plain_mmap __asm__("mmap") __attribute__((alias("mmap64"), leaf, nothrow));
#endif

EXPORT int munmap(void *addr, size_t len)
{
    if (enter()) {
        add_event(ALLOC_FREE, now(), (uintptr_t)addr, 0, len);
        thread.busy = false;
    }
    return (int)syscall(SYS_munmap, addr, len);
}

static void before_fork(void)
{
    parent = getpid();
}

static void begin(void)
{
    thread.next = thread.end = NULL;
    add_event(ALLOC_BEGIN, now(), 0, 0, (uint32_t)parent);
}

__attribute__((constructor)) static void open_log(void)
{
    const int failure = errno;
    find_next();
    const char *path = secure_getenv(ALLOC_LOG_VARIABLE);
    const int fd = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    // A process that outlives the recorder may find some other file at that path.
    const int seals = fcntl(fd, F_GET_SEALS);
    void *log =
        seals > 0 && seals & F_SEAL_SHRINK && lseek(fd, 0, SEEK_END) == ALLOC_LOG_SIZE
            ? mmap(NULL, ALLOC_LOG_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, fd, 0)
            : MAP_FAILED;
    if (fd >= 0)
        close(fd);
    if (log != MAP_FAILED) {
        pthread_atfork(before_fork, NULL, begin);
        header = log;
        begin();
    }
    errno = failure;
}
