#include "query/own_key.h"

const struct own_line *own_line_find(const struct catalog *catalog, const struct cell *cell,
                                     uint32_t chain)
{
    const struct own_line *line =
        own_code_find(catalog->own, cell->site, cell_has_line(cell) ? OWN_LINE : OWN_FUNCTION);
    for (; !line && chain != NO_CALLER; chain = callchains_outer(catalog->callchains, chain))
        line = own_code_find(catalog->own, callchains_site(catalog->callchains, chain), OWN_LINE);
    return line ?: own_code_none(catalog->own, cell->site.image);
}

char *own_line_describe(const struct own_line *line, json_t *fields)
{
    const struct frame *frame = &line->frame;
    fields_set_text(fields, "own_image", line->image);
    fields_set_text(fields, "own_function", frame->function);
    fields_set_text(fields, "own_file", frame->file);
    fields_set_integer(fields, "own_line", frame->file, frame->line);
    if (!frame->function)
        return g_strdup_printf("[no own frame, in %s]", line->image);
    return frame->file ? g_strdup_printf("%s:%u", frame->function, frame->line)
                       : g_strdup_printf("%s (no line)", frame->function);
}

OF_SAMPLE(chain_of)
{
    return batch->callchains[i];
}

OF_CELL(own_line_of)
{
    return (struct key_value){word_of(own_line_find(catalog, cell, (uint32_t)word)), 0};
}

DESCRIBE(describe_own_line)
{
    return own_line_describe(pointer_in(value.first), fields);
}

const struct key own_keys[] = {
    {"own-line",
     "Own Line",
     own_line_of,
     describe_own_line,
     {chain_of, NEEDS_CALLCHAINS, .is_id = true},
     .reads_lines = true,
     .field_names = {"own_image", "own_function", "own_file", "own_line"},
     .identity = IDENTITY_OWN_LINE},
    {0},
};

bool keys_have_own_line(const struct keys *keys)
{
    bool any = false;
    for (unsigned i = 0; i < keys->count; i++)
        any |= keys->list[i] == own_keys;
    return any;
}

bool keys_read_lines_in(const struct keys *keys, const struct catalog *catalog,
                        const struct image *image)
{
    bool any = false;
    for (unsigned i = 0; !any && i < keys->count; i++)
        any = keys->list[i] == own_keys ? own_code_may_hold(catalog->own, image)
                                        : keys->list[i]->reads_lines;
    return any;
}

const struct own_line *own_line_of_cell(const struct keys *keys, const struct catalog *catalog,
                                        const struct profile *profile, const struct cell *cell)
{
    return keys_have_own_line(keys) ? own_line_find(catalog, cell, profile_callchain(profile, cell))
                                    : NULL;
}
