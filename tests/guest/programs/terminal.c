// Usage: terminal TEXT COMMAND...
//
// Runs a command in a terminal of 120 by 40, until it has drawn TEXT and then paused, or for ten
// seconds. Prints what it drew until then, types q, and returns its exit status.
#include <poll.h>
#include <pty.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    SECONDS_MAX = 10,
    PAUSE_MS = 50,
};

static void print_until(int terminal, const char *text)
{
    static char drawn[1 << 20];
    size_t size = 0;
    for (const time_t end = time(NULL) + SECONDS_MAX; time(NULL) < end;) {
        if (poll(&(struct pollfd){.fd = terminal, .events = POLLIN}, 1, PAUSE_MS) > 0) {
            const ssize_t added = read(terminal, drawn + size, sizeof drawn - size - 1);
            if (added <= 0)
                break;
            size += (size_t)added;
        } else if (strstr(drawn, text)) {
            break;
        }
    }
    fwrite(drawn, 1, size, stdout);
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
    print_until(terminal, argv[1]);
    char rest[4096];
    if (write(terminal, "q", 1) == 1)
        while (read(terminal, rest, sizeof rest) > 0)
            continue;
    int status;
    return waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status) : 126;
}
