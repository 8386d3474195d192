// The child process that reads DWARF. channel.h describes what it is sent and what it replies.
//
// It is a new run of this program, and not a fork. A fork would inherit any lock that another
// thread holds at that moment, and wait for it for ever. It gives up all privilege before it reads
// anything, since the files may be another user's.
#pragma once

#include <sys/types.h>

// Returns its pid, and sets `socket` to our end of the channel. On failure they are 0 and -1.
pid_t helper_process_start(int *socket);
