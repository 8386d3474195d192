// Usage: terminal SECONDS COMMAND...
//
// Runs a command in a terminal of 120 by 40, and prints what it draws in that many seconds. Then
// types q, and returns the command's exit status.
#include <poll.h>
#include <pty.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    PAUSE_MS = 50
};

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

// It ends only in a pause, so that the last screen is whole.
static void print_for(int terminal, double seconds)
{
    struct pollfd input = {.fd = terminal, .events = POLLIN};
    for (const double end = now() + seconds; poll(&input, 1, PAUSE_MS) > 0 || now() < end;) {
        char drawn[4096];
        const ssize_t size = input.revents ? read(terminal, drawn, sizeof drawn) : 0;
        if (size < 0)
            return;
        fwrite(drawn, 1, (size_t)size, stdout);
    }
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    int terminal;
    const pid_t child = forkpty(&terminal, NULL, NULL, &(struct winsize){40, 120});
    if (child == 0) {
        execvp(argv[2], argv + 2);
        _exit(127);
    }
    if (child < 0)
        return 126;
    print_for(terminal, atof(argv[1]));
    char rest[4096];
    if (write(terminal, "q", 1) == 1)
        while (read(terminal, rest, sizeof rest) > 0)
            continue;
    int status;
    return waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status) : 126;
}
