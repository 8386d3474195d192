// Writes a program's allocations into valgrind's log, in order with its accesses. Link with
// --wrap for each function here.
#include <string.h>
#include <valgrind/valgrind.h>

extern const char __executable_start[];
void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *block, size_t size);
char *__real_strdup(const char *text);
char *__real_strndup(const char *text, size_t limit);
void __real_free(void *block);

#define LOG(block, size) log_block(block, size, __builtin_return_address(0))

static void *log_block(void *block, size_t size, const char *caller)
{
    VALGRIND_PRINTF("new %p %lx %lx\n", block, size, caller - __executable_start);
    return block;
}

__attribute__((constructor)) static void log_start(void)
{
    VALGRIND_PRINTF("start %p\n", __executable_start);
}

void *__wrap_malloc(size_t size)
{
    return LOG(__real_malloc(size), size);
}

void *__wrap_calloc(size_t count, size_t size)
{
    return LOG(__real_calloc(count, size), count * size);
}

void *__wrap_realloc(void *block, size_t size)
{
    VALGRIND_PRINTF("free %p\n", block);
    return LOG(__real_realloc(block, size), size);
}

char *__wrap_strdup(const char *text)
{
    return LOG(__real_strdup(text), strlen(text) + 1);
}

char *__wrap_strndup(const char *text, size_t limit)
{
    return LOG(__real_strndup(text, limit), strnlen(text, limit) + 1);
}

void __wrap_free(void *block)
{
    VALGRIND_PRINTF("free %p\n", block);
    __real_free(block);
}
