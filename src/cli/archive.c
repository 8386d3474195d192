#include "cli/archive.h"

#include "aggregate/references.h"
#include "base/output.h"
#include "cli/cli.h"
#include "memlens/error.h"
#include "perfdata/extension.h"
#include "perfdata/input.h"
#include "query/accesses.h"
#include "session/archived_samples.h"
#include "symbolize/archive_writer.h"
#include "views/annotate/annotation.h"
#include "views/caveats.h"
#include "views/report/gains.h"
#include "views/sharing/sharing.h"

// This many of the costliest functions get a source line for every instruction, and the others only
// for the sampled ones. That keeps the archive of a kernel, with thousands of functions, small.
#define FULLY_ANNOTATED 50

// Has the resolver keep each lookup that any view of the recording could make.
static void look_up_all(const struct session *session)
{
    const struct catalog *catalog = &session->catalog;
    const struct references *references =
        collections_result(&session->collections, &references_collector);
    for (uint32_t i = 0; i < references->sites->count; i++)
        resolver_note(catalog->resolver,
                      (struct lookup){LOOKUP_SITE, references_site(references, i)});
    for (uint32_t chain = 1; chain < callchains_count(catalog->callchains); chain++)
        resolver_note(catalog->resolver,
                      (struct lookup){LOOKUP_SITE, callchains_site(catalog->callchains, chain)});
    const struct keys *keys = &session->request->keys;
    for (guint i = 0; i < session->profiles->len; i++) {
        const struct profile *profile = session->profiles->pdata[i];
        cells_expect_accesses(catalog->resolver, profile);
        for (uint32_t k = 0; k < profile_cell_count(profile); k++) {
            const struct cell *cell = profile_cell_at(profile, k);
            resolver_note(catalog->resolver, (struct lookup){LOOKUP_SITE, cell->site});
            if (precision_has_access(cell->precision))
                resolver_note(catalog->resolver, (struct lookup){LOOKUP_ACCESS, cell->site});
            key_of_cell(keys->list[keys->count - 1], catalog, profile, cell);
            resolver_code(catalog->resolver, cell->site, &(struct code){0});
        }
        g_ptr_array_unref(annotations_create(session, profile, FULLY_ANNOTATED));
        gains_ask(session, profile);
    }
    sharing_ask(session);
}

// A recording by perf has no JIT code in it: that was read from the runtime's files.
static void add_jit_code(GByteArray *attachments, const struct recording *recording)
{
    GHashTableIter each;
    void *name, *content;
    for (g_hash_table_iter_init(&each, recording->attachments);
         !recording->backend && g_hash_table_iter_next(&each, &name, &content);) {
        if (g_str_has_suffix(name, ".dump"))
            extension_add_attachment(attachments, name, content);
    }
}

// The archive has the unwound chains, and no stacks that would tell what went wrong with them.
static void add_chain_warnings(GByteArray *attachments, const GPtrArray *warnings)
{
    GString *text = g_string_new(NULL);
    for (guint i = 0; i < warnings->len; i++)
        g_string_append_printf(text, "%s%s", i ? "\n" : "", (const char *)warnings->pdata[i]);
    g_autoptr(GBytes) bytes = g_string_free_to_bytes(text);
    if (warnings->len)
        extension_add_attachment(attachments, ATTACHMENT_CHAIN_WARNINGS, bytes);
}

void archive_warn(const struct session *session)
{
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    caveats_add_warnings(session, session_largest_profile(session), NULL, warnings);
    cli_warn(warnings);
}

bool archive_write(struct view *view, const char *path, bool compress, bool warns, GError **error)
{
    if (!view->output)
        return FAIL(error, ERROR_USAGE, "give the archive a name, with -o");
    if (g_str_equal(path, "-") ||
        (g_file_test(path, G_FILE_TEST_EXISTS) && !input_can_read_again(path)))
        return FAIL(error, ERROR_USAGE,
                    "the recording must be a regular file or a directory, since it is read twice");
    view->request.needs = NEEDS_CALLCHAINS | NEEDS_LOOKUPS;
    sharing_prepare(&view->request);
    gains_prepare(&view->request);
    collections_add(&view->request.collections, &references_collector, &(const bool){false});
    keys_add(&view->request.keys, "line,member", NULL);
    g_autoptr(output_t) output = output_open(view->output, OUTPUT_PRIVATE, error);
    g_autoptr(session_t) session =
        output ? view_session(view, (const char *[]){path, NULL}, error) : NULL;
    if (session && compress && !session->recording->complete)
        return FAIL(error, ERROR_FORMAT,
                    "%s is incomplete, so it cannot be compressed\n  leave out -z", path);
    if (session)
        look_up_all(session);
    g_autoptr(GBytes) names =
        session ? archive_make(session->catalog.resolver, session->lookups) : NULL;
    view_end_progress(view);
    if (!names)
        return false;
    g_autoptr(GByteArray) attachments = g_byte_array_new();
    extension_add_attachment(attachments, ATTACHMENT_NAMES, names);
    add_chain_warnings(attachments, session->chain_warnings);
    add_jit_code(attachments, g_array_index(session->inputs, struct session_input, 0).recording);
    if (!archive_samples(session, output->fd, attachments, compress, error) ||
        !output_commit(output, false, error))
        return false;
    if (warns)
        archive_warn(session);
    return true;
}

int cli_archive(int argc, char **argv)
{
    g_auto(view_t) view = {0};
    gboolean compress = false;
    const GOptionEntry entries[] = {
        {"compress", 'z', 0, G_OPTION_ARG_NONE, &compress, "Compress it with zstd", NULL},
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &view.output, "Write the archive here", "FILE"},
        {0},
    };
    g_autoptr(GOptionContext) context = cli_context(
        "[FILE] -o OUT",
        "Copies a recording, with the function, file, line, inline chain and type of every\n"
        "sampled address. The copy gives the same report on any machine, and needs no other file.",
        "Example:\n"
        "  memlens archive before.data --vmlinux build/vmlinux -o before.archive\n");
    cli_add_options(context, GROUP_OWN, entries);
    view_add_symbol_options(&view, context);
    g_autoptr(GError) error = NULL;

    if (!cli_parse(context, &argc, &argv, &error) ||
        (argc > 1 && !FAIL(&error, ERROR_USAGE, "give one recording, not %d", argc)) ||
        !view_finish(&view, &error) ||
        !archive_write(&view, *cli_recordings(argv), compress, true, &error))
        return cli_fail(error);
    return STATUS_DONE;
}
