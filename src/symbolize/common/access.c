#include "symbolize/common/access.h"

#include <glib.h>

const struct untyped_name untyped_names[UNTYPED_COUNT] = {
    [TYPED] = {"typed", "it has a type"},
    [UNTYPED_NO_DEBUG_INFO] = {"no_debug_info", "the code has no debug information"},
    [UNTYPED_NO_ACCESS] = {"no_access", "the instruction does not access memory"},
    [UNTYPED_INEXACT] = {"inexact", "the sample does not tell which instruction it was"},
    [UNTYPED_STACK] = {"stack", "it is a local variable or saved register on the stack"},
    [UNTYPED_CANARY] = {"canary", "it is the stack protector's canary, or Go's stack limit"},
    [UNTYPED_COMPILER_DATA] = {"compiler_data", "it is a jump table, a constant or a GOT slot"},
    [UNTYPED_POINTER] = {"untyped_pointer", "no variable gives the pointer a type"},
    [UNTYPED_CONTRADICTION] = {"contradiction", "two variables give the pointer different types"},
    [UNTYPED_MISFIT] = {"misfit", "the access does not fit the pointer's type"},
    [UNTYPED_DECLARED] = {"declared_only", "the debug information only declares the type"},
    [UNTYPED_UNRESOLVED_JUMP] = {"unresolved_jump", "the function has a jump to unknown places"},
    [UNTYPED_TOO_LARGE] = {"too_large", "the function is too large to analyse"},
};

const char *const language_names[LANGUAGE_COUNT] = {
    [LANGUAGE_C] = "c", [LANGUAGE_CXX] = "c++", [LANGUAGE_RUST] = "rust", [LANGUAGE_GO] = "go"};

// Whether the path of an access, such as "value.text.size", begins with this member of its type.
static bool is_named(const struct typed_access *access, const struct layout_member *member)
{
    g_autofree char *start = g_strconcat(access->type, ".", member->name, NULL);
    return member->name && g_str_has_prefix(access->member, start) &&
           strchr(".[", access->member[strlen(start)]);
}

bool layout_is_accessed(const struct type_layout *layout, const struct layout_member *member,
                        const struct typed_access *access)
{
    const size_t index = (size_t)(member - layout->members);
    const bool open_ended =
        !member->size && !member->is_empty && member->is_fixed && index == layout->count - 1;
    if (!access->member || g_str_has_suffix(access->member, NIL_CHECK_SUFFIX))
        return false;
    if (access->offset + MAX(access->width, 1) <= member->offset ||
        (!open_ended && (!member->size || access->offset >= member->offset + member->size)))
        return false;
    if (g_str_equal(layout->keyword, "union") || g_str_equal(layout->keyword, "enum"))
        return access->alternatives ? index < 64 && access->alternatives >> index & 1
                                    : is_named(access, member);
    if (!member->bit_size || !access->bits)
        return true;
    const uint64_t first = 8 * member->offset + member->bit_offset;
    for (uint64_t bit = 0; bit < 64; bit++) {
        if (access->bits >> bit & 1 && 8 * access->offset + bit - first < member->bit_size)
            return true;
    }
    return false;
}
