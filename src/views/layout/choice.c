#include "views/layout/choice.h"

#include "base/text.h"
#include "memlens/error.h"

#define SUGGESTIONS_MAX 8
#define TYPOS_MAX 2

bool layout_is_keyword(const char *word)
{
    return g_strv_contains((const char *[]){"struct", "class", "union", NULL}, word);
}

static bool is_near(const char *wanted, const char *name)
{
    g_autofree char *a = g_ascii_strdown(wanted, -1), *b = g_ascii_strdown(name, -1);
    return strstr(b, a) ||
           (strlen(b) <= strlen(a) + TYPOS_MAX && text_edit_distance(a, b) <= TYPOS_MAX);
}

// The costliest names that are near `wanted`, or any if it is NULL.
static char *list_names(const GPtrArray *usages, const char *wanted)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < usages->len && names->len < SUGGESTIONS_MAX; i++) {
        const char *name = ((const struct type_usage *)usages->pdata[i])->layout->name;
        g_autofree char *printable = text_printable(name, false);
        if (!wanted || is_near(wanted, name))
            sentences_add(names, "%s", printable);
    }
    g_ptr_array_add(names, NULL);
    return g_strjoinv(", ", (char **)names->pdata);
}

GPtrArray *layout_choose(const GPtrArray *usages, const char *name, unsigned top, GError **error)
{
    if (!usages->len) {
        g_set_error(error, MEMLENS_ERROR, ERROR_FORMAT,
                    "no sample is known to access a struct\n  types need debug information: build "
                    "with -g, or give --vmlinux; memlens report --by type tells what is missing");
        return NULL;
    }
    g_autofree char *first_word = name ? g_strndup(name, strcspn(name, " ")) : NULL;
    if (name && strchr(name, ' ') && layout_is_keyword(first_word))
        name += strlen(first_word) + strspn(name + strlen(first_word), " ");
    g_autoptr(GPtrArray) chosen = g_ptr_array_new();
    for (guint i = 0; i < usages->len && (!top || chosen->len < top); i++) {
        if (!name || g_str_equal(name, ((const struct type_usage *)usages->pdata[i])->layout->name))
            g_ptr_array_add(chosen, usages->pdata[i]);
    }
    if (chosen->len)
        return g_steal_pointer(&chosen);
    g_autofree char *near = list_names(usages, name), *costliest = list_names(usages, NULL);
    g_set_error(error, MEMLENS_ERROR, ERROR_FORMAT, "no struct named '%s' has samples\n  %s: %s",
                name, *near ? "similar names that have" : "the costliest are",
                *near ? near : costliest);
    return NULL;
}
