// Groups the cells of a profile, and of those joined to it, into rows. It keeps the first rows in
// some order.
#pragma once

#include "query/column.h"
#include "query/keys.h"

struct row {
    struct tally tally;
    struct key_value values[KEYS_MAX];
    // Its cell with the highest cost, or with the highest gain if rows are sorted by gain.
    const struct cell *cell;
    double rank; // Its figure in the column that is sorted by.
    double share;
    const char *member; // With `names_members`: the one that has most of its cost, or NULL.
    char *line_label;   // NULL unless `line` is among the keys.
};

struct ranking_request {
    struct keys keys;
    struct column sort;
    unsigned top;                           // 0 for all rows.
    bool (*wants)(const struct cell *cell); // NULL for all cells.
    double floor;                           // Rows that rank under this may be left out.
    bool names_members;                     // Of the rows that are kept, and not too cheap.
};

struct ranking {
    const struct catalog *catalog;
    const struct profile *profile;
    struct ranking_request request;
    GPtrArray *rows; // Of struct row, greatest first.
    bool cut;        // There are more.
    // With `names_members`: the share of the cost that those rows have, by why it has no type.
    double untyped[UNTYPED_COUNT];
};

struct ranking *ranking_create(const struct catalog *catalog, const struct profile *profile,
                               const struct ranking_request *request);
void ranking_destroy(struct ranking *ranking);
DEFINE_CLEANUP(ranking)

// Sets the row's fields in `fields`, which may be NULL, and returns a label for each key, for
// g_strfreev().
char **ranking_describe(const struct ranking *ranking, const struct row *row, json_t *fields);

// What follows a row's label, such as " on order.price", or "". The type is folded, and has no
// namespace. The caller frees it.
char *row_member_suffix(const struct row *row);

// The index of the row that has most of a site's cost, or -1 if that row is not among them.
int ranking_find_site(const struct ranking *ranking, struct site site);

// The label of its last key, folded, with that suffix. The caller frees it.
char *ranking_place(const struct ranking *ranking, const struct row *row);
