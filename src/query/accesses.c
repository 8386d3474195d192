#include "query/accesses.h"

static const char *const untyped_labels[UNTYPED_COUNT] = {
    [UNTYPED_NO_DEBUG_INFO] = "[no type: no debug information]",
    [UNTYPED_NO_ACCESS] = "[no type: no access]",
    [UNTYPED_INEXACT] = "[no type: no one instruction]",
    [UNTYPED_STACK] = "[spill]",
    [UNTYPED_CANARY] = "[canary]",
    [UNTYPED_COMPILER_DATA] = "[jump table, constant or GOT]",
    [UNTYPED_POINTER] = "[no type: untyped pointer]",
    [UNTYPED_CONTRADICTION] = "[no type: variables disagree]",
    [UNTYPED_MISFIT] = "[no type: does not fit]",
    [UNTYPED_DECLARED] = "[no type: only declared]",
    [UNTYPED_UNRESOLVED_JUMP] = "[no type: unresolved jump]",
    [UNTYPED_TOO_LARGE] = "[no type: function too large]",
};

const struct typed_access *cell_access(struct resolver *resolver, const struct cell *cell)
{
    static const struct typed_access inexact = {UNTYPED_INEXACT};
    return precision_has_access(cell->precision) ? resolver_access(resolver, cell->site) : &inexact;
}

void cell_expect_access(struct resolver *resolver, const struct cell *cell)
{
    if (precision_has_access(cell->precision))
        resolver_expect_access(resolver, cell->site);
}

void cells_expect_accesses(struct resolver *resolver, const struct profile *profile)
{
    FOR_EACH_JOINED (each, profile) {
        FOR_EACH_CELL (cell, each->cells) {
            if (!cell->hidden)
                cell_expect_access(resolver, cell);
        }
    }
}

const char *access_type_label(const struct typed_access *access)
{
    return access->type ?: untyped_labels[access->untyped] ?: "[no type]";
}

const char *access_label(const struct typed_access *access)
{
    const bool known = access->untyped == TYPED || access->untyped == UNTYPED_STACK ||
                       access->untyped == UNTYPED_CANARY ||
                       access->untyped == UNTYPED_COMPILER_DATA;
    return known ? access->member ?: access_type_label(access) : NULL;
}

const char *access_member(const struct typed_access *access, const struct object *object)
{
    return g_str_equal(object->kind, "global") ? object->member : access->member;
}

const char *access_untyped_word(const struct typed_access *access)
{
    return access->untyped ? untyped_names[access->untyped].word : NULL;
}
