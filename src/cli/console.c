#include "cli/console.h"

#include <curses.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "cli/cli.h"
#include "memlens/error.h"

#define CONTROL(letter) ((letter)&0x1f)
#define ESCAPE 27
#define RUB_OUT 127
#define ESCAPE_DELAY_MS 25
#define ROWS_MAX 200
#define KEY_WAIT_MS 250 // A signal that another thread takes does not interrupt the wait.

static volatile sig_atomic_t told_to_quit;

static void on_quit_signal(G_GNUC_UNUSED int number)
{
    told_to_quit = true;
}

void console_catch_signals(void)
{
    static const int numbers[] = {SIGTERM, SIGINT, SIGHUP};
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
        cli_catch_signal(numbers[i], on_quit_signal);
}

bool console_check(GError **error)
{
    return (isatty(STDIN_FILENO) && isatty(STDOUT_FILENO)) ||
           FAIL(error, ERROR_SYSTEM,
                "top needs a terminal\n  in a script, use memlens run or memlens report");
}

bool console_open(struct console *console, GError **error)
{
    console_catch_signals(); // Otherwise ncurses does, and exits with 1.
    if (!(console->terminal = newterm(NULL, stdout, stdin)))
        return FAIL(error, ERROR_SYSTEM, "the terminal '%s' is unknown\n  set TERM",
                    g_getenv("TERM") ?: "");
    console->typed = g_string_new(NULL);
    console->given = g_strdupv(console->filter->functions);
    console->screen.style.ascii |= !g_get_charset(NULL);
    raw();
    noecho();
    keypad(stdscr, true);
    curs_set(0);
    set_escdelay(ESCAPE_DELAY_MS);
    return true;
}

void console_close(struct console *console)
{
    if (!console->terminal)
        return;
    endwin();
    delscreen(g_steal_pointer(&console->terminal));
    g_string_free(console->typed, true);
    g_strfreev(console->given);
}

static void paint(struct console *console)
{
    struct screen *screen = &console->screen;
    screen->style.width = (unsigned)MAX(COLS, 2);
    screen->height = (unsigned)MAX(LINES, 1);
    screen->filter = console->typed->len ? console->typed->str : NULL;
    unsigned marked;
    g_auto(GStrv) lines = screen_compose(screen, console->live, &marked);
    erase();
    for (unsigned i = 0; lines[i]; i++) {
        mvaddstr((int)i, 0, lines[i]);
        if (i == marked || !i || !lines[i + 1])
            mvchgat((int)i, 0, -1, i ? A_REVERSE : A_BOLD, 0, NULL);
    }
    refresh();
}

void console_refresh(struct console *console)
{
    live_refresh(console->live, MIN(console->screen.chosen + (unsigned)LINES, ROWS_MAX));
    paint(console);
}

static void edit_filter(struct console *console, int key)
{
    GString *typed = console->typed;
    console->screen.typing = key != '\n' && key != '\r' && key != ESCAPE;
    if (key == ESCAPE || key == KEY_BACKSPACE || key == RUB_OUT || key == CONTROL('h'))
        g_string_truncate(typed, key == ESCAPE || !typed->len ? 0 : typed->len - 1);
    else if (key >= ' ' && key <= UCHAR_MAX)
        g_string_append_c(typed, (char)key);
    if (console->screen.typing)
        return;
    g_autofree char *pattern = g_strconcat("*", typed->str, "*", NULL);
    g_strfreev(console->filter->functions);
    console->filter->functions = g_strdupv(typed->len ? (char *[]){pattern, NULL} : console->given);
    console->screen.chosen = 0;
}

static void step_sort(struct live *live, int step)
{
    const struct column *columns = (const void *)live->columns->data;
    const int count = (int)live->columns->len;
    int at = 0;
    while (!column_equal(columns[at], live->ranking->request.sort))
        at++;
    live->sort = columns[(at + count + step) % count];
}

static void move_by(struct screen *screen, int step)
{
    unsigned *place = screen->annotating ? &screen->scroll : &screen->chosen;
    *place = (unsigned)MAX((int)*place + step, 0);
}

static void take_key(struct console *console, int key)
{
    struct screen *screen = &console->screen;
    struct live *live = console->live;
    if (key == CONTROL('c') || (key == 'q' && !screen->typing)) {
        console->quit = true;
    } else if (screen->typing) {
        edit_filter(console, key);
    } else if (key == KEY_UP || key == 'k' || key == KEY_PPAGE) {
        move_by(screen, key == KEY_PPAGE ? -LINES / 2 : -1);
    } else if (key == KEY_DOWN || key == 'j' || key == KEY_NPAGE) {
        move_by(screen, key == KEY_NPAGE ? LINES / 2 : 1);
    } else if (key == '\n' || key == '\r' || key == 'a' || key == ESCAPE) {
        screen->annotating = key != ESCAPE && !screen->annotating;
        screen->scroll = AT_THE_ROW;
    } else if (key == 's' || key == KEY_RIGHT || key == KEY_LEFT) {
        step_sort(live, key == KEY_LEFT ? -1 : 1);
    } else if (key == 'g') {
        live->grouping = live->groupings[live->grouping + 1] ? live->grouping + 1 : 0;
        screen->chosen = 0;
    } else if (key == 'p' || key == ' ') {
        screen->paused = !screen->paused && live->forgets;
    } else if (key == '/') {
        screen->typing = true;
    } else if (key == CONTROL('l')) {
        clear();
    }
}

void console_take_keys(struct console *console, bool waits)
{
    struct pollfd input = {STDIN_FILENO, POLLIN, 0};
    bool gone = poll(&input, 1, waits ? KEY_WAIT_MS : 0) > 0; // Unless it then gives a key.
    timeout(0);
    for (int key; !console->quit && (key = getch()) != ERR; gone = false) {
        take_key(console, key);
        console_refresh(console);
    }
    console->quit |= gone || told_to_quit;
}
