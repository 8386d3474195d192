// Preloaded by `memlens record --allocs`. Each function here passes its call on to the definition
// that the program would have used, and logs the result with the stack that asked for it. Nothing
// is assumed of that allocator: it need not even have malloc_usable_size().
#undef _FILE_OFFSET_BITS // It would make mmap() another name for mmap64().

#include "preload/linkage.h"
#include "preload/log.h"
#include "preload/sampling.h"

#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#define EXPORT __attribute__((visibility("default")))
#define INLINE static inline __attribute__((always_inline))

static THREAD_LOCAL struct {
    bool busy; // Set inside the allocator or this file, so that nested calls are not logged.
    // `new` may throw, which would leave `busy` set for good. So it uses these two instead.
    bool in_new;
    void *last_block;
} thread;

// The live blocks whose end must be logged, by address. A slot that two have wanted at once is
// CROWDED from then on, and every free() that falls on it is logged.
#define WATCHED_SLOTS (1 << 15)
#define CROWDED UINTPTR_MAX
static uintptr_t watched[WATCHED_SLOTS];
static unsigned watched_shift; // No two such blocks begin within 1 << watched_shift bytes.
static uint64_t threshold;

INLINE uintptr_t *slot_of(const void *block)
{
    // Arenas are aligned alike, so the higher bits are mixed in.
    const uintptr_t unit = (uintptr_t)block >> watched_shift;
    return &watched[(unit + unit / WATCHED_SLOTS * 0x9e37) % WATCHED_SLOTS];
}

static void watch(const void *block)
{
    uintptr_t found = 0;
    if (!__atomic_compare_exchange_n(slot_of(block), &found, (uintptr_t)block, false,
                                     __ATOMIC_RELAXED, __ATOMIC_RELAXED) &&
        found != (uintptr_t)block)
        __atomic_store_n(slot_of(block), CROWDED, __ATOMIC_RELAXED);
}

// Returns whether the block may have been watched.
INLINE bool unwatch(const void *block)
{
    uintptr_t found = __atomic_load_n(slot_of(block), __ATOMIC_RELAXED);
    if (!block || (found != (uintptr_t)block && found != CROWDED))
        return false;
    if (found != CROWDED)
        __atomic_compare_exchange_n(slot_of(block), &found, 0, false, __ATOMIC_RELAXED,
                                    __ATOMIC_RELAXED);
    return true;
}

INLINE bool is_following(void)
{
    return !thread.busy && log_is_open();
}

// Ends a call during which `busy` was set.
INLINE void *leave(void *block, size_t size, struct call call)
{
    if (block && size >= threshold) {
        sampling_see_allocation();
        if (size >= alloc_free_logged_from(threshold))
            watch(block);
        log_block((uintptr_t)block, size, call);
    }
    thread.last_block = block;
    thread.busy = false;
    return block;
}

static __attribute__((noinline)) void note_free(const void *block, size_t size)
{
    thread.busy = true;
    log_free((uintptr_t)block, size, log_time());
    thread.busy = false;
}

#define EACH_FUNCTION(DO)                                                                          \
    DO(free)                                                                                       \
    DO(malloc)                                                                                     \
    DO(calloc)                                                                                     \
    DO(realloc)                                                                                    \
    DO(aligned_alloc) DO(memalign) DO(valloc) DO(posix_memalign) DO(mmap) DO(mmap64) DO(munmap)
#define DECLARE(name) __typeof__(name) *name;
#define FIND(name) next.name = dlsym(RTLD_NEXT, #name);

static struct {
    EACH_FUNCTION(DECLARE)
} next;

// dlsym() may call free() once it has failed, so all are found at the first call of any. Since
// glibc 2.34, it does not allocate when it succeeds.
static __attribute__((cold, noinline)) void find_next(void)
{
    EACH_FUNCTION(FIND)
}

#define NEXT(name) (next.name ?: (find_next(), next.name))

// Where nothing is logged the call is a jump, so a sanitizer's stack traces show no frame of ours.
#define FOLLOW(expression, size)                                                                   \
    (is_following() ? (thread.busy = true, leave(expression, size, THIS_CALL)) : (expression))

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
    if (!is_following())
        return NEXT(posix_memalign)(memptr, alignment, size);
    thread.busy = true;
    const int failure = NEXT(posix_memalign)(memptr, alignment, size);
    leave(failure ? NULL : *memptr, size, THIS_CALL);
    return failure;
}

EXPORT void *realloc(void *ptr, size_t size)
{
    if (!is_following())
        return NEXT(realloc)(ptr, size);
    thread.busy = true;
    // The time is taken first, since another thread may get the old block at once.
    const uintptr_t old = (uintptr_t)ptr;
    const uint64_t ended = unwatch(ptr) ? log_time() : 0;
    if (ptr)
        sampling_see_free();
    void *block = NEXT(realloc)(ptr, size);
    if (ended && (block || !size))
        log_free(old, 0, ended);
    else if (ended)
        watch((const void *)old);
    return leave(block, size, THIS_CALL);
}

INLINE void before_free(const void *block)
{
    if (is_following() && unwatch(block))
        note_free(block, 0);
}

EXPORT void free(void *ptr)
{
    // Not in before_free(), which runs twice for a `delete` that calls free().
    if (ptr)
        sampling_see_free();
    before_free(ptr);
    NEXT(free)(ptr);
}

// Mapped files have names of their own, and what an allocator maps is named block by block.
#define DEFINE_MMAP(name, offset_type)                                                             \
    EXPORT void *name(void *addr, size_t len, int prot, int flags, int fd, offset_type offset)     \
    {                                                                                              \
        if (!(flags & MAP_ANONYMOUS) || thread.in_new || !is_following())                          \
            return NEXT(name)(addr, len, prot, flags, fd, offset);                                 \
        thread.busy = true;                                                                        \
        void *mapping = NEXT(name)(addr, len, prot, flags, fd, offset);                            \
        if (mapping != MAP_FAILED && len >= threshold)                                             \
            log_block((uintptr_t)mapping, len, THIS_CALL);                                         \
        thread.busy = false;                                                                       \
        return mapping;                                                                            \
    }

DEFINE_MMAP(mmap, off_t)
DEFINE_MMAP(mmap64, off64_t)

EXPORT int munmap(void *addr, size_t len)
{
    if (len && is_following())
        note_free(addr, len);
    return NEXT(munmap)(addr, len);
}

// C++'s operators, by their mangled names. Those of jemalloc, tcmalloc and mimalloc do not call
// malloc() and free(). Each takes up to two more words: a size, an alignment or std::nothrow.
#define EACH_NEW(DO, start)                                                                        \
    DO(start##m)                                                                                   \
    DO(start##mRKSt9nothrow_t) DO(start##mSt11align_val_t) DO(start##mSt11align_val_tRKSt9nothrow_t)
#define EACH_DELETE(DO, start)                                                                     \
    DO(start##Pv)                                                                                  \
    DO(start##Pvm)                                                                                 \
    DO(start##PvRKSt9nothrow_t)                                                                    \
    DO(start##PvSt11align_val_t)                                                                   \
    DO(start##PvmSt11align_val_t) DO(start##PvSt11align_val_tRKSt9nothrow_t)
#define EACH_OPERATOR(NEW, DELETE)                                                                 \
    EACH_NEW(NEW, _Znw) EACH_NEW(NEW, _Zna) EACH_DELETE(DELETE, _Zdl) EACH_DELETE(DELETE, _Zda)

INLINE void *leave_new(void *block, size_t size, struct call call)
{
    thread.in_new = false;
    if (block == thread.last_block) // It came from malloc(), which has logged it.
        return block;
    thread.busy = true;
    return leave(block, size, call);
}

#define DEFINE_NEW(name)                                                                           \
    static void *(*next##name)(size_t, uintptr_t, uintptr_t);                                      \
    EXPORT void *name(size_t size, uintptr_t second, uintptr_t third);                             \
    EXPORT void *name(size_t size, uintptr_t second, uintptr_t third)                              \
    {                                                                                              \
        if (!next##name)                                                                           \
            next##name = dlsym(RTLD_NEXT, #name);                                                  \
        if (!is_following())                                                                       \
            return next##name(size, second, third);                                                \
        thread.in_new = true;                                                                      \
        thread.last_block = NULL;                                                                  \
        return leave_new(next##name(size, second, third), size, THIS_CALL);                        \
    }

#define DEFINE_DELETE(name)                                                                        \
    static void (*next##name)(void *, uintptr_t, uintptr_t);                                       \
    EXPORT void name(void *block, uintptr_t second, uintptr_t third);                              \
    EXPORT void name(void *block, uintptr_t second, uintptr_t third)                               \
    {                                                                                              \
        if (!next##name)                                                                           \
            next##name = dlsym(RTLD_NEXT, #name);                                                  \
        before_free(block);                                                                        \
        next##name(block, second, third);                                                          \
    }

EACH_OPERATOR(DEFINE_NEW, DEFINE_DELETE)

// A C program has no operators to pass a call on to. If it loads a C++ library later, that library
// must bind to those that it brings along, so ours are withdrawn.
static void find_operators(void)
{
#define COUNT(name) +1 // NOLINT(bugprone-macro-parentheses)
    static const char *absent[1 EACH_OPERATOR(COUNT, COUNT)];
    unsigned count = 0;
#define FIND_OPERATOR(name)                                                                        \
    if (linkage_find_after(#name))                                                                 \
        next##name = dlsym(RTLD_NEXT, #name);                                                      \
    else                                                                                           \
        absent[count++] = #name;
    EACH_OPERATOR(FIND_OPERATOR, FIND_OPERATOR)
    linkage_withdraw(absent);
}

// The recorder sets this in ASAN_OPTIONS too, but a script may replace that variable.
EXPORT const char *asan_default_options(void) __asm__("__asan_default_options");
EXPORT const char *asan_default_options(void)
{
    return ALLOC_ASAN_OPTION;
}

static enum alloc_reach find_reach(void)
{
    const char *const mark = "__sanitizer_get_allocated_size";
    return linkage_find_before(mark) || linkage_find_after(mark) ? ALLOC_REACH_SANITIZER
           : linkage_find_before("malloc")                       ? ALLOC_REACH_MMAP
                                                                 : ALLOC_REACH_ALL;
}

static const char *find_log_path(char *const *environment)
{
    for (; environment && *environment; environment++) {
        const char *wanted = ALLOC_LOG_VARIABLE "=", *text = *environment;
        while (*wanted && *wanted == *text)
            wanted++, text++;
        if (!*wanted)
            return text;
    }
    return NULL;
}

// The library is linked with `-z initfirst`, so that it sees what other constructors allocate and
// load. That is too early for getenv().
__attribute__((constructor)) static void start(int argc, char **argv, char **environment)
{
    (void)argc, (void)argv;
    const int failure = errno;
    find_next();
    find_operators();
    const char *path = getauxval(AT_SECURE) ? NULL : find_log_path(environment);
    if (path)
        log_open(path, find_reach());
    threshold = log_shared ? log_shared->threshold : 0;
    watched_shift = 63 - (unsigned)__builtin_clzll(alloc_free_logged_from(threshold));
    errno = failure;
}
