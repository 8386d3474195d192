#include "process/jit_image.h"

#include "base/order.h"

#include <string.h>

// V8 marks a function's name with its compiler, as in "JS:*main". These go from the interpreter to
// the best optimiser.
#define V8_TIERS "~^+*"

struct jit_image {
    struct jit_codes *codes;
    struct jit_history *history;
    uint64_t *offsets; // Of each of the codes.
    GArray *parts;     // Of struct jit_part, by offset.
};

// The mark of the tier in a name, or NULL.
static const char *tier_in(const char *name)
{
    static const char *const prefixes[] = {"JS:", "LazyCompile:", "Function:", "Script:", "Eval:"};
    for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++) {
        const size_t length = strlen(prefixes[i]);
        if (strncmp(name, prefixes[i], length) == 0 && name[length] &&
            strchr(V8_TIERS, name[length]))
            return name + length;
    }
    return NULL;
}

static int rank_of(const char *name)
{
    const char *tier = tier_in(name);
    return tier ? (int)(strchr(V8_TIERS, *tier) - V8_TIERS) : -1;
}

static int compare_functions(const struct jit_code *a, const struct jit_code *b)
{
    if (a->name == b->name)
        return 0;
    const char *left = tier_in(a->name), *right = tier_in(b->name);
    return ORDER(!left, !right) ?: strcmp(left ? left + 1 : a->name, right ? right + 1 : b->name);
}

static int compare_lines(const struct jit_code *a, const struct jit_code *b)
{
    int order = ORDER(a->line_count, b->line_count);
    for (uint32_t i = 0; !order && a->lines != b->lines && i < a->line_count; i++)
        order = ORDER(a->lines[i].offset, b->lines[i].offset)
                    ?: ORDER(a->lines[i].line, b->lines[i].line)
                       ?: g_strcmp0(a->lines[i].file, b->lines[i].file);
    return order;
}

static int compare_compilations(const void *left, const void *right)
{
    const struct jit_code *a = *(const struct jit_code *const *)left,
                          *b = *(const struct jit_code *const *)right;
    int order = compare_functions(a, b) ?: ORDER(rank_of(b->name), rank_of(a->name));
    order = order ?: ORDER(a->size, b->size) ?: ORDER(!a->bytes, !b->bytes);
    if (!order && a->bytes != b->bytes)
        order = memcmp(a->bytes, b->bytes, a->size);
    return order ?: compare_lines(a, b);
}

// A function has the name of its first part, which is of its best tier.
static void join_functions(GArray *all)
{
    struct jit_part *parts = (void *)all->data;
    for (guint first = 0, end; first < all->len; first = end) {
        const char *name = *parts[first].code->name ? parts[first].code->name : NULL;
        for (end = first + 1;
             name && end < all->len && !compare_functions(parts[first].code, parts[end].code);)
            end++;
        for (guint i = first; i < end; i++) {
            parts[i].function = name;
            parts[i].function_start = parts[first].offset;
            parts[i].function_end = parts[end - 1].offset + parts[end - 1].code->size;
        }
    }
}

static void lay_out(struct jit_image *image)
{
    const GArray *list = image->codes->list;
    const struct jit_code *codes = (const void *)list->data;
    g_autoptr(GPtrArray) sorted = g_ptr_array_sized_new(list->len);
    for (guint i = 0; i < list->len; i++)
        g_ptr_array_add(sorted, UNCONST(&codes[i]));
    g_ptr_array_sort(sorted, compare_compilations);
    struct jit_part part = {0};
    for (guint i = 0; i < sorted->len; i++) {
        const struct jit_code *code = sorted->pdata[i];
        if (!part.code || !*code->name || compare_compilations(&part.code, &code)) {
            part = (struct jit_part){part.code ? part.offset + part.code->size : 0, code};
            g_array_append_val(image->parts, part);
        }
        image->offsets[code - codes] = part.offset;
    }
    join_functions(image->parts);
}

struct jit_image *jit_image_create(GBytes *dump)
{
    struct jit_codes *codes = jitdump_parse(dump);
    struct jit_image *image = g_new(struct jit_image, 1);
    *image = (struct jit_image){codes, jit_history_create(codes->list),
                                g_new(uint64_t, codes->list->len),
                                g_array_new(false, false, sizeof(struct jit_part))};
    lay_out(image);
    return image;
}

void jit_image_destroy(struct jit_image *image)
{
    jit_history_destroy(image->history);
    jit_codes_destroy(image->codes);
    g_free(image->offsets);
    g_array_unref(image->parts);
    g_free(image);
}

struct jit_find jit_image_find(const struct jit_image *image, uint64_t address, uint64_t time,
                               uint64_t *offset)
{
    const struct jit_find found = jit_history_find(image->history, address, time);
    if (found.index != NO_JIT_CODE)
        *offset = image->offsets[found.index] + found.start -
                  g_array_index(image->codes->list, struct jit_code, found.index).address;
    return found;
}

const struct jit_part *jit_image_part(const struct jit_image *image, uint64_t offset)
{
    const size_t before =
        count_up_to(image->parts->data, sizeof(struct jit_part), image->parts->len, offset);
    const struct jit_part *part =
        before ? &g_array_index(image->parts, struct jit_part, before - 1) : NULL;
    return part && offset - part->offset < part->code->size ? part : NULL;
}

const struct jit_line *jit_image_line(const struct jit_image *image, uint64_t offset)
{
    const struct jit_part *part = jit_image_part(image, offset);
    const size_t before = part ? count_up_to(part->code->lines, sizeof(struct jit_line),
                                             part->code->line_count, offset - part->offset)
                               : 0;
    return before && part->code->lines[before - 1].file ? &part->code->lines[before - 1] : NULL;
}
