#include "symbolize/common/download.h"

#include "base/invoker.h"
#include "memlens/error.h"

#include <dlfcn.h>
#include <unistd.h>

#define LIBRARY "libdebuginfod.so.1"

bool download_check(GError **error)
{
    if (!dlopen(LIBRARY, RTLD_LAZY))
        return FAIL(error, ERROR_UNSUPPORTED,
                    "--debuginfod needs " LIBRARY "\n  install libdebuginfod1, or on Fedora "
                    "elfutils-debuginfod-client");
    // sudo leaves HOME as root's, where the invoking user cannot keep the downloads.
    struct invoker invoker;
    if (invoker_under_sudo(&invoker) && invoker.home) {
        g_autofree char *cache = g_build_filename(invoker.home, ".cache/debuginfod_client", NULL);
        g_setenv("DEBUGINFOD_CACHE_PATH", cache, false);
    }
    const char *servers = g_getenv("DEBUGINFOD_URLS");
    return (servers && *servers) ||
           FAIL(error, ERROR_USAGE, "--debuginfod needs a server\n  set DEBUGINFOD_URLS");
}

char *download_by_id(const struct build_id *id, bool debug)
{
    void *library = dlopen(LIBRARY, RTLD_LAZY);
    if (!library)
        return NULL;
    void *(*begin)(void) = dlsym(library, "debuginfod_begin");
    void (*end)(void *) = dlsym(library, "debuginfod_end");
    int (*find)(void *, const unsigned char *, int, char **) =
        dlsym(library, debug ? "debuginfod_find_debuginfo" : "debuginfod_find_executable");
    G_GNUC_UNUSED g_autoptr(invoker_access_t) access = invoker_access_create();
    void *client = begin();
    char *path = NULL;
    const int fd = client ? find(client, id->bytes, id->size, &path) : -1;
    if (fd >= 0)
        close(fd);
    if (client)
        end(client);
    return path;
}
