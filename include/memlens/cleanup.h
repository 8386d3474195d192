// Scope cleanup for our own structs.
#pragma once

#include <glib.h>
#include <stdint.h>

// After DEFINE_CLEANUP(reader), `g_autoptr(reader_t) reader` ends in reader_destroy(reader).
// GLib needs a type name of one word; everywhere else, write `struct reader`.
#define DEFINE_CLEANUP(name)                                                                       \
    typedef struct name name##_t;                                                                  \
    G_DEFINE_AUTOPTR_CLEANUP_FUNC(name##_t, name##_destroy)

// For GLib's containers, which hold pointers that they never write through.
#define UNCONST(pointer) ((void *)(uintptr_t)(pointer))
