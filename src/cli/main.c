#include "base/files.h"
#include "base/large_stack.h"
#include "cli/cli.h"

#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static const struct command {
    const char *name, *summary;
    int (*run)(int argc, char **argv);
} commands[] = {
#define LIST_COMMAND(name, summary) {#name, summary, cli_##name},
    COMMANDS(LIST_COMMAND)};

static GString *usage(void)
{
    GString *text = g_string_new("Usage: memlens COMMAND [OPTION...]\n\nCommands:\n");
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        g_string_append_printf(text, "  %-10s%s\n", commands[i].name, commands[i].summary);
    return g_string_append(text, "\nStart with: memlens run -- ./app\n"
                                 "Each command has a --help.\n");
}

static int print(GString *text)
{
    g_autoptr(GError) error = NULL;
    const bool done = file_write(NULL, text->str, text->len, &error);
    g_string_free(text, true);
    return done ? STATUS_DONE : cli_fail(error);
}

// Recordings and binaries are mapped, so one that shrinks under us cannot give an error in place.
static void on_bus_error(G_GNUC_UNUSED int number)
{
    static const char message[] =
        "memlens: a file was cut short, or its disk failed, while it was being read\n";
    G_GNUC_UNUSED const ssize_t written = write(STDERR_FILENO, message, sizeof message - 1);
    _exit(STATUS_FAILED);
}

// If we were started with `2>&-`, the next file to be opened would get our messages. The stand-ins
// can be neither read nor written, and are closed again for a command that we start.
static void reserve_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", (fd == STDIN_FILENO ? O_WRONLY : O_RDONLY) | O_CLOEXEC);
    }
}

// The write fails instead, and is reported like any other.
static void on_file_too_large(G_GNUC_UNUSED int number)
{
}

static int dispatch(int argc, char **argv)
{
    const char *name = argc > 1 ? argv[1] : "";
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
        if (g_str_equal(name, commands[i].name)) {
            g_autofree char *own = g_strconcat("memlens ", name, NULL);
            g_set_prgname(own);
            return commands[i].run(argc - 1, argv + 1);
        }
    }
    if (g_str_equal(name, "--version"))
        return print(g_string_new("memlens " PACKAGE_VERSION "\n"));
    if (g_str_equal(name, "--help") || g_str_equal(name, "-h") || g_str_equal(name, "help"))
        return print(usage());
    g_autofree char *complaint = g_strdup_printf("there is no command '%s'", name);
    if (argc > 1)
        cli_say(complaint);
    g_autoptr(GString) text = usage();
    fputs(text->str, stderr);
    return STATUS_USAGE;
}

struct invocation {
    int argc;
    char **argv;
    int status;
};

static void run(void *context)
{
    struct invocation *invocation = context;
    reserve_standard_descriptors();
    // Numbers keep their point in every language.
    setlocale(LC_CTYPE, "");
    cli_catch_signal(SIGBUS, on_bus_error);
    cli_catch_signal(SIGXFSZ, on_file_too_large);
    invocation->status = dispatch(invocation->argc, invocation->argv);
}

int main(int argc, char **argv)
{
    struct invocation invocation = {argc, argv, STATUS_FAILED};
    if (!large_stack_call(run, &invocation))
        fprintf(stderr, "memlens: cannot make a stack: %s\n  raise ulimit -s or ulimit -v\n",
                g_strerror(errno));
    return invocation.status;
}
