#include "query/keys.h"

#include "memlens/error.h"

// One line for each file of keys. Its table ends with a key that has no name.
#define KEY_TABLES(TABLE)                                                                          \
    TABLE(code_keys)                                                                               \
    TABLE(context_keys)                                                                            \
    TABLE(data_keys)

#define DECLARE_TABLE(name) extern const struct key name[];
KEY_TABLES(DECLARE_TABLE)
#define LIST_TABLE(name) name,
static const struct key *const tables[] = {KEY_TABLES(LIST_TABLE)};

const char *keys_all_names(void)
{
    g_autoptr(GString) names = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++) {
        for (const struct key *each = tables[i]; each->name; each++)
            g_string_append_printf(names, " %s", each->name);
    }
    return g_intern_string(names->str + 1);
}

static bool add_key(struct keys *keys, const char *name, GError **error)
{
    const struct key *key = NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++) {
        for (const struct key *each = tables[i]; each->name; each++)
            key = g_str_equal(each->name, name) ? each : key;
    }
    if (!key)
        return FAIL(error, ERROR_USAGE, "there is no key '%s'\n  choose from: %s", name,
                    keys_all_names());
    if (key->in_function && !add_key(keys, "image", error))
        return false;
    unsigned sample_keys = 0;
    for (unsigned i = 0; i < keys->count; i++) {
        if (keys->list[i] == key)
            return true;
        sample_keys += keys->list[i]->of_samples.of_batch != NULL;
    }
    if (key->of_samples.of_batch && sample_keys == SAMPLE_KEYS_MAX)
        return FAIL(error, ERROR_USAGE,
                    "a row can have at most %d keys that its code does not settle, such as '%s'",
                    SAMPLE_KEYS_MAX, name);
    if (keys->count == KEYS_MAX)
        return FAIL(error, ERROR_USAGE, "a row can have at most %d keys", KEYS_MAX);
    keys->list[keys->count++] = key;
    return true;
}

bool keys_add(struct keys *keys, const char *names, GError **error)
{
    g_auto(GStrv) list = g_strsplit(*names ? names : ",", ",", 0);
    for (char **name = list; *name; name++) {
        if (!add_key(keys, g_strstrip(*name), error))
            return false;
    }
    return true;
}

const char *keys_heading(const struct keys *keys, unsigned index)
{
    const struct key *key = keys->list[index];
    for (unsigned i = 0; key->identity == IDENTITY_LINE && i < keys->count; i++) {
        if (i != index && g_str_equal(keys->list[i]->heading, key->heading))
            return "Line";
    }
    return key->heading;
}

bool keys_in_function(const struct keys *keys)
{
    bool any = false;
    for (unsigned i = 0; i < keys->count; i++)
        any |= keys->list[i]->in_function;
    return any;
}

bool keys_read_lines(const struct keys *keys)
{
    bool any = false;
    for (unsigned i = 0; i < keys->count; i++)
        any |= keys->list[i]->reads_lines;
    return any;
}

bool keys_read_accesses(const struct keys *keys)
{
    bool any = false;
    for (unsigned i = 0; i < keys->count; i++)
        any |= keys->list[i]->reads_accesses;
    return any;
}

bool keys_read_chains(const struct keys *keys)
{
    bool any = false;
    for (unsigned i = 0; i < keys->count; i++)
        any |= keys->list[i]->fields & PERF_SAMPLE_CALLCHAIN ||
               keys->list[i]->of_samples.needs & NEEDS_CALLCHAINS;
    return any;
}

bool keys_can_join(const struct keys *keys, const struct profile *profile,
                   const struct profile *joined)
{
    return !keys_read_chains(keys) || !profile_has_chains(profile) || profile_has_chains(joined);
}
