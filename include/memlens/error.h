// The error domain of every layer. A message says what failed and why; further lines, indented by
// two spaces, say what to do next.
#pragma once

#include <glib.h>

#define MEMLENS_ERROR g_quark_from_static_string("memlens-error")

enum memlens_error {
    ERROR_USAGE,       // The command line is wrong. The only kind that exits with status 2.
    ERROR_SYSTEM,      // A system call failed.
    ERROR_FORMAT,      // A file is damaged, or of another kind.
    ERROR_LIMIT,       // Input is past a limit that the docs state.
    ERROR_COMMAND,     // The command to record cannot be started.
    ERROR_ABSENT,      // This machine does not have the mechanism at all.
    ERROR_UNSUPPORTED, // This machine or kernel cannot do it.
    ERROR_PERMISSION,  // This user may not do it.
};

// Sets *error and yields false, so that a failure is one statement: `return FAIL(error, ...)`.
#define FAIL(error, kind, ...) (g_set_error(error, MEMLENS_ERROR, kind, __VA_ARGS__), false)
