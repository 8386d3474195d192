#include "render/gnuplot.h"

#include <stdio.h>
#include <unistd.h>

#include "base/files.h"
#include "base/invoker.h"
#include "base/text.h"
#include "memlens/cleanup.h"
#include "memlens/error.h"
#include "render/style.h"

#define TEXT_MAX 1000

static double character_width(const char *character)
{
    static const struct {
        const char *characters;
        double width;
    } classes[] = {{" .,:;'ijlIJ|/\\", 0.32},
                   {"frt()[]-!", 0.41},
                   {"csz_\"*?", 0.53},
                   {"mwMW%@", 1},
                   {"#&+<=>^~", 0.84}};
    if (*character & 0x80)
        return 1;
    for (size_t i = 0; i < G_N_ELEMENTS(classes); i++) {
        if (strchr(classes[i].characters, *character))
            return classes[i].width;
    }
    return g_ascii_isupper(*character) ? 0.76 : 0.64;
}

double gnuplot_text_width(const char *text)
{
    double width = 0;
    for (; *text; text = g_utf8_find_next_char(text, NULL))
        width += character_width(text);
    return width;
}

// Where the first line ends: at a space, or else after punctuation, or else where it is full. A dot
// is no place to break, since the start of a number would pass for another number.
static const char *line_end(const char *text, double width)
{
    const char *end = text, *space = NULL, *mark = NULL;
    for (; *end && (end == text || (width -= character_width(end)) >= 0);
         end = g_utf8_find_next_char(end, NULL)) {
        space = *end == ' ' && end > text ? end : space;
        mark = strchr("_/<(", *end) ? end + 1 : mark;
    }
    return !*end || *end == ' ' ? end : space ?: mark ?: end;
}

void gnuplot_wrap(GPtrArray *lines, const char *text, double width)
{
    g_autofree char *printable = text_printable(text, false);
    g_autofree char *shortened = style_shorten(&(struct style){0}, printable, TEXT_MAX);
    for (const char *rest = shortened; *rest;) {
        const char *end = line_end(rest, width);
        g_ptr_array_add(lines, g_strndup(rest, (size_t)(end - rest)));
        rest = end + (*end == ' ');
    }
}

// Within single quotes gnuplot substitutes nothing, and only the quote itself is special. It is
// written as an octal escape, since gnuplot misreads a doubled quote at the start of a string or
// after another, and takes a quote within double quotes for the end of the single ones.
void gnuplot_set_text(GString *out, const char *name, const char *text)
{
    g_autofree char *printable = text_printable(text, false);
    g_autoptr(GString) quoted = g_string_new(printable);
    g_string_replace(quoted, "'", "'.\"\\047\".'", 0);
    g_string_replace(quoted, "\\U+", "'.\"\\001\".'", 0); // escaped() in common.gp puts it back.
    g_string_append_printf(out, "%s = '%s'\n", name, quoted->str);
}

void gnuplot_set_texts(GString *out, const char *name, const GPtrArray *texts)
{
    g_string_append_printf(out, "%s_count = %u\narray %s[%u]\n", name, texts->len, name,
                           MAX(texts->len, 1));
    for (guint i = 0; i < texts->len; i++) {
        g_autofree char *element = g_strdup_printf("%s[%u]", name, i + 1);
        gnuplot_set_text(out, element, texts->pdata[i]);
    }
}

void gnuplot_set_numbers(GString *out, const char *name, const double *numbers, size_t count)
{
    g_string_append_printf(out, "array %s[%zu] = [", name, MAX(count, 1));
    for (size_t i = 0; i < MAX(count, 1); i++)
        g_string_append_printf(out, "%s%.10g", i ? ", " : "", count ? numbers[i] : 0);
    g_string_append(out, "]\n");
}

static void become_user(void *context)
{
    const struct invoker *user = context;
    if (setgid(user->gid) < 0 || setuid(user->uid) < 0)
        _exit(EXIT_FAILURE);
}

// Under sudo it runs as the invoking user, since it writes files of its own, such as font caches.
static bool run_script(const char *folder, const char *name, GError **error)
{
    struct invoker user;
    const bool sudo = invoker_under_sudo(&user);
    g_auto(GStrv) environment = g_get_environ();
    if (sudo && user.home)
        environment = g_environ_setenv(environment, "HOME", user.home, true);
    g_autofree char *script = g_strdup_printf("./%s.gp", name); // TMPDIR may be relative.
    const char *command[] = {"gnuplot", "--default-settings", script, NULL};
    g_autofree char *complaint = NULL;
    int status = 0;
    return g_spawn_sync(folder, UNCONST(command), environment,
                        G_SPAWN_SEARCH_PATH | G_SPAWN_STDOUT_TO_DEV_NULL, sudo ? become_user : NULL,
                        &user, NULL, &complaint, &status, error) &&
           (!status ||
            FAIL(error, ERROR_SYSTEM, "gnuplot failed on %s.gp: %s", name, g_strstrip(complaint)));
}

static char *make_scratch_folder(GError **error)
{
    // Under sudo, TMPDIR may be for root alone.
    g_autofree char *in_tmp = g_strdup("/tmp/memlens-XXXXXX");
    g_autoptr(GError) failure = NULL;
    char *folder = g_dir_make_tmp("memlens-XXXXXX", &failure);
    if (!folder && geteuid() == 0 && g_mkdtemp(in_tmp))
        return g_steal_pointer(&in_tmp);
    if (!folder)
        g_propagate_error(error, g_steal_pointer(&failure));
    return folder;
}

// Runs in a temporary folder, so that a failed run does not overwrite an earlier figure.
static GBytes *draw(const char *name, const char *format, const GString *script,
                    const GString *data, GError **error)
{
    G_GNUC_UNUSED g_autoptr(invoker_access_t) access = invoker_access_create();
    g_autofree char *scratch = make_scratch_folder(error);
    const char *const suffixes[] = {"gp", "dat", format};
    char *paths[G_N_ELEMENTS(suffixes)];
    if (!scratch)
        return NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++)
        paths[i] = g_strdup_printf("%s/%s.%s", scratch, name, suffixes[i]);
    char *figure = NULL;
    size_t size = 0;
    const bool done = file_write(paths[0], script->str, script->len, error) &&
                      file_write(paths[1], data->str, data->len, error) &&
                      run_script(scratch, name, error) &&
                      g_file_get_contents(paths[2], &figure, &size, error);
    for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++) {
        remove(paths[i]);
        g_free(paths[i]);
    }
    remove(scratch);
    return done ? g_bytes_new_take(figure, size) : NULL;
}

bool gnuplot_run(const char *directory, const char *name, const char *format, const GString *script,
                 const GString *data, GError **error)
{
    g_autoptr(GBytes) figure = draw(name, format, script, data, error);
    g_autofree char *target = g_strdup_printf("%s/%s.%s", directory, name, format);
    return figure &&
           file_write(target, g_bytes_get_data(figure, NULL), g_bytes_get_size(figure), error);
}
