// The terminal of `memlens top`: paints the screen, and acts on keys.
#pragma once

#include "views/top/screen.h"

struct console {
    struct live *live;
    struct filter *filter; // The session's.
    struct screen screen;
    void *terminal;
    char **given; // The patterns of --function, restored when the typed filter is cleared.
    GString *typed;
    bool quit;
};

// Fails unless there is a terminal to draw on.
bool console_check(GError **error);

// From now on SIGTERM, SIGINT and SIGHUP act as the key q does. console_open() calls it.
void console_catch_signals(void);

bool console_open(struct console *console, GError **error);

// Puts the terminal back as it was. It need not be open.
void console_close(struct console *console);

void console_refresh(struct console *console);

// Acts on the keys that have come, and waits a moment for one if `waits` is set.
void console_take_keys(struct console *console, bool waits);
