#include "query/key.h"

uint64_t key_intern(const struct catalog *catalog, const char *text)
{
    return word_of(g_string_chunk_insert_const(catalog->strings, text));
}

char *key_set_text(json_t *fields, const char *name, const char *text)
{
    fields_set_text(fields, name, text);
    return g_strdup(text ?: "[unknown]");
}

struct key_value key_as_sampled(G_GNUC_UNUSED const struct catalog *catalog,
                                G_GNUC_UNUSED const struct cell *cell, uint64_t word)
{
    return (struct key_value){word, 0};
}

struct key_value key_of_cell(const struct key *key, const struct catalog *catalog,
                             const struct profile *profile, const struct cell *cell)
{
    return key->of_cell(catalog, cell,
                        key->of_samples.of_batch
                            ? cell_word(profile_cells_of(profile, cell), cell, &key->of_samples)
                            : 0);
}
