#include "query/line_labels.h"

struct line_label line_label_of(const struct catalog *catalog, const struct image *image,
                                const struct location *location, const char *function,
                                uint32_t depth)
{
    const uint32_t own = MAX(own_code_inlined_depth(catalog->own, image, location), depth),
                   last = location->depth - 1;
    return (struct line_label){function, location->frames[depth].line,
                               own > depth ? &location->frames[own] : NULL,
                               last > own ? &location->frames[last] : NULL};
}

GString *line_label_print(const struct line_label *label)
{
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%s:%u", label->own ? label->own->function : label->function,
                    label->own ? label->own->line : label->line);
    if (label->library) {
        g_autofree char *file = g_path_get_basename(label->library->file);
        g_string_append_printf(text, " (%s:%u)", file, label->library->line);
    }
    if (label->own)
        g_string_append_printf(text, " in %s:%u", label->function, label->line);
    return text;
}

char *line_label_frame_name(const struct frame *frame)
{
    return frame->function ? g_strdup(frame->function) : g_path_get_basename(frame->file);
}

static const struct frame *frame_at(const struct labelled_line *line, uint32_t depth)
{
    return line->location && depth < line->location->depth ? &line->location->frames[depth] : NULL;
}

static bool read_alike(const struct frame *a, const struct frame *b)
{
    return a && b ? a->line == b->line && g_strcmp0(a->function, b->function) == 0 : a == b;
}

// The lines by their image and whole label. Each value is a GPtrArray of them, in their order.
static GHashTable *group_by_label(struct labelled_line *const *lines, size_t count)
{
    GHashTable *groups =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_ptr_array_unref);
    for (size_t i = 0; i < count; i++) {
        g_autofree char *key =
            g_strconcat(lines[i]->image->name, "\n", lines[i]->label->str, lines[i]->mark, NULL);
        GPtrArray *group = g_hash_table_lookup(groups, key);
        if (!group)
            g_hash_table_insert(groups, g_steal_pointer(&key), group = g_ptr_array_new());
        g_ptr_array_add(group, lines[i]);
    }
    return groups;
}

// Returns false if none of the lines has a frame at this depth.
static bool name_differing_frames(struct labelled_line *const *lines, size_t count, uint32_t depth)
{
    bool any = false, differ = false;
    for (size_t i = 0; i < count; i++) {
        any |= frame_at(lines[i], depth) != NULL;
        differ |= !read_alike(frame_at(lines[0], depth), frame_at(lines[i], depth));
    }
    for (size_t i = 0; differ && i < count; i++) {
        const struct frame *frame = frame_at(lines[i], depth);
        g_autofree char *name = frame ? line_label_frame_name(frame) : NULL;
        if (frame)
            g_string_append_printf(lines[i]->label, " via %s:%u", name, frame->line);
    }
    return any;
}

static void set_apart(const GPtrArray *lines, uint32_t depth)
{
    g_autoptr(GHashTable) groups =
        group_by_label((struct labelled_line *const *)lines->pdata, lines->len);
    g_autoptr(GList) all = g_hash_table_get_values(groups);
    for (const GList *link = all; link; link = link->next) {
        const GPtrArray *group = link->data;
        struct labelled_line *const *alike = (struct labelled_line *const *)group->pdata;
        if (group->len > 1 && name_differing_frames(alike, group->len, depth)) {
            set_apart(group, depth + 1);
            continue;
        }
        for (guint i = 1; i < group->len; i++)
            g_string_append_printf(alike[i]->label, " (%u)", i + 1);
    }
}

void line_labels_set_apart(struct labelled_line *lines, size_t count)
{
    g_autoptr(GPtrArray) all = g_ptr_array_new();
    for (size_t i = 0; i < count; i++)
        g_ptr_array_add(all, &lines[i]);
    set_apart(all, 1);
}
