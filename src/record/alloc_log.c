#include "record/alloc_log.h"

#include "base/order.h"
#include "base/text.h"
#include "memlens/alloc_log.h"
#include "memlens/error.h"
#include "record/shared_log.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

struct alloc_log {
    char *library;
    struct shared_log shared;
};

// Beside the program in a build tree, or else where it was installed, even if that has moved.
static char *find_library(void)
{
    g_autofree char *program = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *directory = g_path_get_dirname(program ?: "/");
    const char *const places[] = {".", "../lib/memlens", PACKAGE_LIBRARY_DIRECTORY};
    for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
        g_autofree char *folder = g_canonicalize_filename(places[i], directory);
        g_autofree char *path = g_build_filename(folder, ALLOC_LIBRARY, NULL);
        if (access(path, R_OK) == 0)
            return g_steal_pointer(&path);
    }
    return NULL;
}

struct alloc_log *alloc_log_create(uint64_t threshold, GError **error)
{
    g_autofree char *library = find_library();
    if (!library || strpbrk(library, ": ")) {
        g_set_error(error, MEMLENS_ERROR, ERROR_SYSTEM,
                    "--allocs needs " ALLOC_LIBRARY
                    ", beside memlens or in " PACKAGE_LIBRARY_DIRECTORY
                    ", and at a path with no space or colon");
        return NULL;
    }
    struct shared_log shared;
    if (!shared_log_open(&shared, ALLOC_LOG_SIZE)) {
        g_set_error(error, MEMLENS_ERROR, ERROR_SYSTEM, "cannot make the log for --allocs: %s",
                    g_strerror(errno));
        return NULL;
    }
    ((struct alloc_header *)shared.bytes)->threshold = threshold;
    struct alloc_log *log = g_new(struct alloc_log, 1);
    *log = (struct alloc_log){g_steal_pointer(&library), shared};
    return log;
}

void alloc_log_destroy(struct alloc_log *log)
{
    shared_log_close(&log->shared);
    g_free(log->library);
    g_free(log);
}

char **alloc_log_offer(const struct alloc_log *log, char **environment)
{
    g_autofree char *preload = g_strjoin(":", log->library, g_getenv("LD_PRELOAD"), NULL);
    return g_environ_setenv(shared_log_offer(&log->shared, ALLOC_LOG_VARIABLE, environment),
                            "LD_PRELOAD", preload, true);
}

// Ends the logging, and returns the number of chunks after the header.
static uint64_t close_log(const struct alloc_log *log)
{
    struct alloc_header *header = (struct alloc_header *)log->shared.bytes;
    __atomic_store_n(&header->closed, true, __ATOMIC_SEQ_CST);
    const uint64_t asked = __atomic_load_n(&header->chunks, __ATOMIC_RELAXED);
    return MIN(asked, ALLOC_LOG_SIZE / ALLOC_CHUNK_SIZE - 1);
}

GArray *alloc_log_callers(const struct alloc_log *log)
{
    GArray *callers = g_array_new(false, false, sizeof(uint64_t));
    const struct alloc_event *event =
        (const struct alloc_event *)log->shared.bytes + ALLOC_CHUNK_EVENTS;
    for (uint64_t left = close_log(log) * ALLOC_CHUNK_EVENTS; left > 0; left--, event++) {
        if (event->kind == ALLOC_FRAME)
            g_array_append_vals(callers, &event->address, 1);
    }
    g_array_sort(callers, order_u64);
    return callers;
}

void alloc_log_keep(const struct alloc_log *log, struct writer *writer, GPtrArray *notes)
{
    const uint64_t chunks = close_log(log);
    if (!chunks) {
        sentences_add(notes, "--allocs cannot follow this program: it is static or setuid, or of "
                             "another architecture.");
        return;
    }
    g_autoptr(GBytes) bytes =
        g_bytes_new_static(log->shared.bytes, (size_t)((chunks + 1) * ALLOC_CHUNK_SIZE));
    writer_add_attachment(writer, ATTACHMENT_ALLOCATIONS, bytes);
}
