#include "base/names.h"

#include "base/glob.h"

#include <string.h>

#define SHORT_NAME_MAX 40
#define DEPTH_MAX 64
#define SHOWN_MAX 6 // A name that needs more of its arguments to stand apart stays whole.

// The places in a name whose arguments must stay, as offsets.
struct shown {
    unsigned count;
    size_t at[SHOWN_MAX];
};

struct folding {
    const char *name;
    const struct shown *shown;
    bool marks_templates; // Leaves "<…>" behind, not nothing.
    GString *out;
};

static bool is_word_character(char c)
{
    return g_ascii_isalnum(c) || c == '_';
}

// The length of an operator's name or an arrow at `at`, whose brackets enclose nothing. Else 0.
static size_t operator_length(const char *name, const char *at)
{
    static const char word[] = "operator";
    if (at[0] == '-' && at[1] == '>')
        return 2;
    if (*at != 'o' || strncmp(at, word, strlen(word)) != 0 ||
        (at > name && is_word_character(at[-1])))
        return 0;
    const char *symbol = at + strlen(word);
    const size_t length = strncmp(symbol, "()", 2) == 0 ? 2 : strspn(symbol, "<>=-");
    // In "operator< <T>", the space keeps the operator apart from its template arguments.
    return strlen(word) + length + (length && symbol[length] == ' ' && symbol[length + 1] == '<');
}

// The first comma or closing bracket from `at` on that lies in no further brackets, or `end`.
static const char *end_of_argument(const char *name, const char *at, const char *end)
{
    for (size_t depth = 0; at < end; at += MAX(operator_length(name, at), 1)) {
        if (!depth && strchr(",>)", *at))
            return at;
        depth += *at == '<' || *at == '(';
        depth -= *at == '>' || *at == ')';
    }
    return end;
}

// The bracket that closes the one at `open`, or NULL.
static const char *closing_bracket(const char *name, const char *open, const char *end)
{
    const char *at = open;
    do
        at = end_of_argument(name, at + 1, end);
    while (at < end && *at == ',');
    return at < end && *at == (*open == '<' ? '>' : ')') ? at : NULL;
}

static bool shows(const struct folding *folding, const char *first, const char *last)
{
    for (unsigned i = 0; i < folding->shown->count; i++) {
        const char *at = folding->name + folding->shown->at[i];
        if (at >= first && at <= last)
            return true;
    }
    return false;
}

static void fold(const struct folding *folding, const char *at, const char *end, unsigned depth);

// Each run of arguments that need not be shown becomes one ellipsis.
static void fold_list(const struct folding *folding, const char *open, const char *close,
                      unsigned depth)
{
    bool skipping = false;
    g_string_append_c(folding->out, *open);
    for (const char *at = open; at < close;) {
        const char *stop = end_of_argument(folding->name, at + 1, close);
        const bool shown = shows(folding, at + 1, stop);
        if (at > open && (shown || !skipping))
            g_string_append(folding->out, ", ");
        if (shown)
            fold(folding, at + 1 + (at[1] == ' '), stop, depth + 1);
        else if (!skipping)
            g_string_append(folding->out, "…");
        skipping = !shown;
        at = stop;
    }
    g_string_append_c(folding->out, *close);
}

// Passes over what follows a method's parameters.
static const char *after_qualifiers(const char *at, const char *end)
{
    static const char *const qualifiers[] = {" const", " volatile", " &&", " &"};
    for (size_t i = 0; i < G_N_ELEMENTS(qualifiers); i++) {
        const size_t length = strlen(qualifiers[i]);
        if ((size_t)(end - at) >= length && strncmp(at, qualifiers[i], length) == 0)
            at += length;
    }
    return at;
}

// A return type such as "decltype ((a)<(b))" holds an expression, in which < is no bracket. Returns
// the end of one that begins at `at`, or NULL.
static const char *end_of_decltype(const char *at, const char *end)
{
    if (*at != 'd' || !g_str_has_prefix(at, "decltype ("))
        return NULL;
    for (size_t depth = 0; at < end; at++) {
        depth += *at == '(';
        if (*at == ')' && --depth == 0)
            return at + 1;
    }
    return end;
}

// Only brackets that follow a name hold arguments. Those of "(anonymous namespace)", of Go's
// "main.(*T).f" and of Rust's "<T as Drop>::drop" do not.
static void fold(const struct folding *folding, const char *at, const char *end, unsigned depth)
{
    for (bool after_name = false; at < end;) {
        const char *after_type = end_of_decltype(at, end);
        if (after_type) {
            if (shows(folding, at, after_type - 1))
                g_string_append_len(folding->out, at, after_type - at);
            else
                g_string_append(folding->out,
                                folding->marks_templates ? "decltype (…)" : "decltype");
            at = after_type;
            continue;
        }
        const size_t length = MIN(operator_length(folding->name, at), (size_t)(end - at));
        const bool opens = !length && after_name && (*at == '<' || *at == '(');
        const char *close = opens ? closing_bracket(folding->name, at, end) : NULL;
        if (opens && (!close || close[1] == '/' || depth == DEPTH_MAX)) { // It is no such name.
            g_string_append_len(folding->out, at, end - at);
            return;
        }
        if (!opens) {
            g_string_append_len(folding->out, at, (gssize)MAX(length, 1));
            after_name = length || is_word_character(*at) || strchr("]}+*/%^&|~!=", *at) ||
                         (at[0] == ':' && at[1] == '<');
            after_name &= *at != '&' || at[1] != '<';
            at += MAX(length, 1);
            continue;
        }
        const char *after = *at == '(' ? after_qualifiers(close + 1, end) : close + 1;
        if (*at == '<' ? folding->marks_templates
                       : shows(folding, at, after - (after == close + 1))) {
            fold_list(folding, at, close, depth);
            g_string_append_len(folding->out, close + 1, after - close - 1);
        }
        at = after;
    }
}

static char *fold_name(const char *name, const struct shown *shown, bool marks_templates)
{
    const struct folding folding = {name, shown, marks_templates, g_string_new(NULL)};
    fold(&folding, name, name + strlen(name), 0);
    return g_string_free(folding.out, false);
}

static char *fold_if_long(const char *name, const struct shown *shown)
{
    return strlen(name) <= SHORT_NAME_MAX || shown->count == SHOWN_MAX
               ? g_strdup(name)
               : fold_name(name, shown, true);
}

char *name_fold(const char *name)
{
    return fold_if_long(name, &(struct shown){0});
}

char *name_without_arguments(const char *name)
{
    return fold_name(name, &(struct shown){0}, false);
}

bool name_is_folded_to(const char *name, const char *folded)
{
    if (!strstr(folded, "…") && !strstr(folded, "..."))
        return false;
    g_autofree char *bare_folded = name_without_arguments(folded),
                    *bare_name = name_without_arguments(name);
    g_autoptr(GString) glob = g_string_new(folded);
    g_string_replace(glob, "…", "*", 0);
    g_string_replace(glob, "...", "*", 0);
    return glob_matches(bare_folded, bare_name) &&
           glob_matches(g_string_append_c(glob, '*')->str, name);
}

// Returns whether the place is new.
static bool show(struct shown *shown, size_t at)
{
    for (unsigned i = 0; i < shown->count; i++) {
        if (shown->at[i] == at)
            return false;
    }
    if (shown->count == SHOWN_MAX)
        return false;
    shown->at[shown->count++] = at;
    return true;
}

struct entry {
    char *whole, *folded;
    struct shown shown;
};

static void entry_destroy(void *pointer)
{
    struct entry *entry = pointer;
    g_free(entry->whole);
    g_free(entry->folded);
    g_free(entry);
}

// Where two names fold alike, both get to show their first difference. Returns whether any do.
static bool set_apart(const GPtrArray *entries, bool is_last_try)
{
    g_autoptr(GHashTable) firsts = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < entries->len; i++) {
        struct entry *entry = entries->pdata[i],
                     *other = g_hash_table_lookup(firsts, entry->folded);
        if (!other) {
            g_hash_table_insert(firsts, entry->folded, entry);
            continue;
        }
        size_t at = 0;
        while (entry->whole[at] == other->whole[at])
            at++;
        const bool shows_more = show(&other->shown, at) | (int)show(&entry->shown, at);
        if (!shows_more || is_last_try)
            entry->shown.count = other->shown.count = SHOWN_MAX;
    }
    return g_hash_table_size(firsts) < entries->len;
}

void names_fold(char **names, size_t count, size_t step)
{
    g_autoptr(GPtrArray) entries = g_ptr_array_new_with_free_func(entry_destroy);
    g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < count; i++) {
        if (g_hash_table_contains(by_name, names[i * step]))
            continue;
        struct entry *entry = g_new0(struct entry, 1);
        entry->whole = g_strdup(names[i * step]);
        g_ptr_array_add(entries, entry);
        g_hash_table_insert(by_name, entry->whole, entry);
    }
    for (unsigned round = 0;; round++) {
        for (guint i = 0; i < entries->len; i++) {
            struct entry *entry = entries->pdata[i];
            g_free(entry->folded);
            entry->folded = fold_if_long(entry->whole, &entry->shown);
        }
        if (round > SHOWN_MAX || !set_apart(entries, round == SHOWN_MAX))
            break;
    }
    for (size_t i = 0; i < count; i++) {
        const struct entry *entry = g_hash_table_lookup(by_name, names[i * step]);
        g_free(names[i * step]);
        names[i * step] = g_strdup(entry->folded);
    }
}

char *name_without_suffix(const char *name)
{
    static const char *const suffixes[] = {" [clone .", ".isra",   ".constprop",
                                           ".part.",    ".cold",   ".llvm",
                                           ".lto_priv", ".__uniq", ".localalias"};
    size_t length = strlen(name);
    for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++) {
        for (const char *at = name; (at = strstr(at, suffixes[i])); at++) {
            const char next = at[strlen(suffixes[i])];
            if (at > name && (g_str_has_suffix(suffixes[i], ".") || next == '\0' || next == '.'))
                length = MIN(length, (size_t)(at - name));
        }
    }
    return g_strndup(name, length);
}
