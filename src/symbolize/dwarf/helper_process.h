// The child process that reads DWARF, and what it is sent and what it replies.
//
// It is a new run of this program, and not a fork. A fork would inherit any lock that another
// thread holds at that moment, and wait for it for ever. It gives up all privilege before it reads
// anything, since the files may be another user's.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

// Returns its pid, and sets `socket` to our end of the channel. On failure they are 0 and -1.
pid_t helper_process_start(int *socket);

// The messages between the main process and a DWARF helper, over a Unix socket.
//
// A helper opens no file. The main process sends it each one as a descriptor, and the files are
// numbered from 1 in the order in which they were sent. 0 stands for no file.
enum message_kind {
    MESSAGE_NONE, // The other process has gone, or has sent nonsense.

    // To the helper.
    MESSAGE_FILE,        // A path, with a descriptor. There is no reply.
    MESSAGE_STORE,       // Only a descriptor: the `store` of the last file. There is no reply.
    MESSAGE_QUERIES,     // A struct query_files, and then any number of struct dwarf_query.
    MESSAGE_SPLIT_FILES, // The reply to MESSAGE_FIND_SPLIT: the 32-bit number of each file.

    // From the helper.
    MESSAGE_ANSWERS,    // The answer to each query, then any problem, then any warning.
    MESSAGE_FIND_SPLIT, // The name and directory of a split unit that the queries need.
};

// The numbers of the files that a batch of queries is about.
struct query_files {
    uint32_t debug, code;
    uint32_t shared; // What dwz moved out of `debug`.
};

// `fd` is a descriptor to send along, or -1.
bool channel_send(int socket, enum message_kind kind, const GByteArray *message, int fd);

// Sets `fd` to the descriptor that came along, or to -1. With NULL, none is accepted.
enum message_kind channel_receive(int socket, GByteArray *message, int *fd);
