// Which types are the containers and wrappers of each language's own library. Any name may be NULL.
#pragma once

#include "symbolize/types/type.h"

// Whether the record of this name is one of them.
bool library_name_is_known(enum source_language language, const char *name);

// Whether a field of this name is internal to the library.
bool library_name_is_internal(const struct type *record, const char *name);

// Whether the record is a buffer of bytes that holds one value of its template argument.
bool library_name_is_buffer(const char *name);

// The list is ended by NULL, which the macro adds.
bool library_name_has_prefix(const char *name, const char *const *prefixes);
#define HAS_PREFIX(name, ...)                                                                      \
    library_name_has_prefix(name, (const char *const[]){__VA_ARGS__, NULL})
