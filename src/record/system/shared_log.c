#include "record/system/shared_log.h"

#include "base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#define NAME "memlens"

bool shared_log_open(struct shared_log *log, size_t size)
{
    *log =
        (struct shared_log){memfd_create(NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING), size, MAP_FAILED};
    if (ftruncate(log->fd, (off_t)size) == 0 &&
        fcntl(log->fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) == 0)
        log->bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, log->fd, 0);
    const int failure = errno;
    if (log->bytes == MAP_FAILED)
        close(log->fd);
    errno = failure;
    return log->bytes != MAP_FAILED;
}

void shared_log_close(const struct shared_log *log)
{
    munmap(log->bytes, log->size);
    close(log->fd);
}

bool shared_log_is_descriptor(int fd)
{
    g_autofree char *path = file_path_of(fd), *target = g_file_read_link(path, NULL);
    return g_strcmp0(target, "/memfd:" NAME " (deleted)") == 0;
}

char **shared_log_offer(const struct shared_log *log, pid_t holder, const char *variable,
                        char **environment)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/fd/%d", holder, log->fd);
    return g_environ_setenv(environment, variable, path, true);
}
