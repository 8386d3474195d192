// Looks into the symbol tables of the loaded objects. dlsym() cannot tell that a symbol is absent
// without calling malloc() and changing what dlerror() returns.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// The first definition in an object that the dynamic linker searches before this library, or NULL.
void *linkage_find_before(const char *name);
// Likewise after it.
void *linkage_find_after(const char *name);

// Hides these exports of this library from all later look-ups. The list ends with NULL.
void linkage_withdraw(const char *const *names);

// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names.
extern const char __ehdr_start[] __attribute__((visibility("hidden"))),
    _etext[] __attribute__((visibility("hidden")));

static inline bool linkage_is_own_code(uintptr_t address)
{
    return address - (uintptr_t)__ehdr_start < (uintptr_t)_etext - (uintptr_t)__ehdr_start;
}
