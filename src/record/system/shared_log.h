// Memory that the recorded programs write to. They find it through a variable of their environment.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

struct shared_log {
    int fd;
    size_t size;
    void *bytes; // Zeros, at first. It is untrusted.
};

// Fails with errno.
bool shared_log_open(struct shared_log *log, size_t size);
void shared_log_close(const struct shared_log *log);

// Whether `fd` is that of a log.
bool shared_log_is_descriptor(int fd);

// As g_environ_setenv(). Programs will open the log through `holder`, a process that has it open.
char **shared_log_offer(const struct shared_log *log, pid_t holder, const char *variable,
                        char **environment);
