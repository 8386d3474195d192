#include "views/report/library_share.h"

#include "base/text.h"
#include "query/own_key.h"

#define LIBRARY_SHARE_MIN 0.15
#define UNOWNED_SHARE_MIN 0.05

// Only the rows that are shown count, since their lines have been looked up anyway.
static void note_library_rows(const struct ranking *ranking, GPtrArray *notes)
{
    double share = 0;
    for (guint i = 0; i < ranking->rows->len; i++) {
        const struct row *row = ranking->rows->pdata[i];
        const struct site site = row->cell->site;
        if (!site.image->kernel && site.image->kind == IMAGE_FILE &&
            !own_code_holds_site(ranking->catalog->own, site))
            share += row->share;
    }
    if (share >= LIBRARY_SHARE_MIN)
        sentences_add(notes,
                      "Rows with %.0f%% of the cost are in library code. To see which of your "
                      "lines lead there, %sreport --by own-line.",
                      100 * share,
                      profile_has_chains(ranking->profile) ? "" : "record with -g, and ");
}

static void note_unowned_rows(const struct ranking *ranking, GPtrArray *notes)
{
    double share = 0;
    for (guint i = 0; i < ranking->rows->len; i++) {
        const struct row *row = ranking->rows->pdata[i];
        const struct own_line *own =
            own_line_of_cell(&ranking->request.keys, ranking->catalog, ranking->profile, row->cell);
        share += own->frame.function ? 0 : row->share;
    }
    if (share >= UNOWNED_SHARE_MIN)
        sentences_add(notes, "Rows with %.0f%% of the cost have no frame in your own code. %s",
                      100 * share,
                      profile_has_chains(ranking->profile)
                          ? "Either their call chains end early, or --own must say what is yours."
                          : "Record with -g, so that calls into libraries can be followed back.");
}

void library_share_add_note(const struct ranking *ranking, GPtrArray *notes)
{
    const struct keys *keys = &ranking->request.keys;
    if (keys_have_own_line(keys))
        note_unowned_rows(ranking, notes);
    else if (keys_in_function(keys) && keys_read_lines(keys))
        note_library_rows(ranking, notes);
}
