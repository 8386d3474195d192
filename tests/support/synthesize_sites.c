#include "tests/support/synthesize.h"

#include "memlens/error.h"

#include <math.h>
#include <string.h>

static const char *const op_names[SITE_OP_COUNT] = {"load", "store", "prefetch", "other"};
static const char *const source_names[SOURCE_COUNT] = {
    "l1", "l2", "l3", "ccx", "remote_cache", "dram", "remote_dram",
};

// `count` where it is not among them.
static unsigned index_of(const char *name, const char *const *names, unsigned count)
{
    unsigned index = 0;
    while (index < count && g_strcmp0(name, names[index]) != 0)
        index++;
    return index;
}

static double *setting_named(struct synthetic_site *site, const char *name)
{
    if (g_str_equal(name, "share"))
        return &site->share_end;
    if (g_str_equal(name, "slow"))
        return &site->slowness;
    if (g_str_equal(name, "tlb"))
        return &site->tlb_miss_rate;
    if (g_str_equal(name, "requests"))
        return &site->requests;
    const unsigned source = index_of(name, source_names, SOURCE_COUNT);
    return source < SOURCE_COUNT ? &site->source_end[source] : NULL;
}

static bool parse_setting(const char *word, struct synthetic_site *site, GError **error)
{
    g_auto(GStrv) pair = g_strsplit(word, "=", 2);
    double *setting = setting_named(site, pair[0]);
    if (!setting || !pair[1])
        return FAIL(error, ERROR_FORMAT, "unknown setting '%s'", word);
    char *end;
    *setting = g_ascii_strtod(pair[1], &end);
    if (end == pair[1] || *end || !isfinite(*setting) || *setting < 0)
        return FAIL(error, ERROR_FORMAT, "'%s' needs a number, 0 or more", word);
    return true;
}

static bool parse_site(const char *line, struct synthetic_site *site, GError **error)
{
    *site = (struct synthetic_site){.share_end = 1, .slowness = 1, .requests = 1};
    g_auto(GStrv) words = g_regex_split_simple("\\s+", line, 0, 0);
    char *end;
    site->address = g_ascii_strtoull(words[0], &end, 16);
    if (*end)
        return FAIL(error, ERROR_FORMAT, "'%s' is no hexadecimal address", words[0]);
    site->op = index_of(words[1], op_names, SITE_OP_COUNT);
    if (site->op == SITE_OP_COUNT)
        return FAIL(error, ERROR_FORMAT, "load, store, prefetch or other must follow the address");
    for (char **word = words + 2; *word; word++) {
        if (!parse_setting(*word, site, error))
            return false;
    }
    for (unsigned source = 1; source < SOURCE_COUNT; source++)
        site->source_end[source] += site->source_end[source - 1];
    return true;
}

GArray *synthetic_sites_parse(const char *text, GError **error)
{
    g_autoptr(GArray) sites = g_array_new(false, false, sizeof(struct synthetic_site));
    g_auto(GStrv) lines = g_strsplit_set(text, "\n", 0);
    double shares = 0;
    for (unsigned i = 0; lines[i]; i++) {
        const char *line = g_strstrip(lines[i]);
        if (!*line || *line == '#')
            continue;
        struct synthetic_site site;
        if (!parse_site(line, &site, error)) {
            g_prefix_error(error, "line %u: ", i + 1);
            return NULL;
        }
        shares += site.share_end;
        site.share_end = shares;
        g_array_append_val(sites, site);
    }
    if (shares > 0)
        return g_steal_pointer(&sites);
    g_set_error(error, MEMLENS_ERROR, ERROR_FORMAT, "standard input gives no site with a share");
    return NULL;
}
