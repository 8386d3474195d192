#include "symbolize/dwarf/library_names.h"

#include <glib.h>

bool library_name_has_prefix(const char *name, const char *const *prefixes)
{
    while (name && *prefixes && !g_str_has_prefix(name, *prefixes))
        prefixes++;
    return name && *prefixes;
}

bool library_name_is_known(enum source_language language, const char *name)
{
    switch (language) {
    case LANGUAGE_RUST: // The last three are slices, trait objects and tuples.
        return HAS_PREFIX(name, "std::", "core::", "alloc::", "hashbrown::", "&", "*", "(");
    case LANGUAGE_GO:
        return g_strcmp0(name, "string") == 0 ||
               HAS_PREFIX(name, "sync.", "sync/atomic.", "internal/sync.", "runtime.iface",
                          "runtime.eface", "runtime/internal/atomic.", "internal/runtime/atomic.");
    default:
        return HAS_PREFIX(name, "std::", "__gnu_cxx::");
    }
}

bool library_name_is_internal(const struct type *record, const char *name)
{
    // The fields of a tuple are the user's, like `first` and `second` of a std::pair.
    return record->of_library && name &&
           (type_is_of_rust_or_go(record) ? !HAS_PREFIX(record->name, "(") : name[0] == '_');
}

bool library_name_is_buffer(const char *name)
{
    return HAS_PREFIX(name, "__gnu_cxx::__aligned_membuf<", "__gnu_cxx::__aligned_buffer<");
}
