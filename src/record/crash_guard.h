// Keeps a recorder that has crashed from leaving before its command does. The shell would take the
// terminal back, and run what is typed for the command. A binary that is cut short while we unwind
// through it is enough for such a crash.
#pragma once

#include <sys/types.h>

// Until crash_guard_end(), a fatal signal first waits for this child, and then takes its course.
void crash_guard_begin(pid_t command);
void crash_guard_end(void);
