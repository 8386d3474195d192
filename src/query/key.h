// What rows can be grouped by. A key is one entry in a table, and then shows in every view and
// format. keys.c lists the tables.
#pragma once

#include "aggregate/profile.h"
#include "render/table.h"
#include "symbolize/resolver.h"

#define KEY_FIELDS_MAX 6

// Equal for the cells of one row. What the two words hold is up to each key.
struct key_value {
    uint64_t first, second;
};

// What makes a row the same row in another recording, which may be of another build.
enum key_identity {
    IDENTITY_FIELD,      // The field with the key's name, such as a process's name without its pid.
    IDENTITY_ALLOCATION, // Likewise, but a value's `second` may be the struct object of a heap
                         // site, which stays the same when an edit moves its line.
    IDENTITY_IMAGE,      // Its name. Beside a key with `in_function`, it only labels the row.
    // The keys of code. views/diff/identity.h has the terms in which they are compared.
    IDENTITY_FUNCTION,
    IDENTITY_ADDRESS,
    IDENTITY_LINE,
    IDENTITY_OWN_LINE,
    IDENTITY_FILE,
};

struct key {
    const char *name, *heading;
    // `word` is what `of_samples` gave for the cell's samples.
    struct key_value (*of_cell)(const struct catalog *catalog, const struct cell *cell,
                                uint64_t word);
    // Sets the fields that programs read, and returns the label that people read.
    char *(*describe)(const struct catalog *catalog, struct key_value value, json_t *fields);

    struct sample_key of_samples; // All zeros for a key that the cell's site, op or level settles.
    uint64_t fields;              // The PERF_SAMPLE_* bits that the samples must have.
    bool in_function;             // Its rows never span functions.
    bool reads_lines;             // It needs debug information, which is slow.
    bool reads_accesses;          // It calls cell_access(), which is slower still.
    struct collection collection; // A collector whose result describe() needs, if any.
    // The fields that describe() sets, in the order of CSV's columns. Leave it out if there is only
    // one, with the key's name.
    const char *field_names[KEY_FIELDS_MAX];
    enum key_identity identity;
};

// These begin the definitions of a key's functions. OF_SAMPLE's body gives the word of the batch's
// sample number `i`, and may run on several threads at once.
#define OF_SAMPLE(name)                                                                            \
    static inline uint64_t name##_one(const struct batch *batch, unsigned i,                       \
                                      const struct sample *sample);                                \
    static void name(const struct batch *batch, uint64_t *words)                                   \
    {                                                                                              \
        for (unsigned i = 0; i < batch->count; i++)                                                \
            words[i] = name##_one(batch, i, &batch->samples[i]);                                   \
    }                                                                                              \
    static inline uint64_t name##_one(G_GNUC_UNUSED const struct batch *batch,                     \
                                      G_GNUC_UNUSED unsigned i,                                    \
                                      G_GNUC_UNUSED const struct sample *sample)
#define OF_CELL(name)                                                                              \
    static struct key_value name(G_GNUC_UNUSED const struct catalog *catalog,                      \
                                 G_GNUC_UNUSED const struct cell *cell,                            \
                                 G_GNUC_UNUSED uint64_t word)
#define DESCRIBE(name)                                                                             \
    static char *name(G_GNUC_UNUSED const struct catalog *catalog, struct key_value value,         \
                      json_t *fields)

static inline uint64_t word_of(const void *pointer)
{
    return (uintptr_t)pointer;
}

static inline const void *pointer_in(uint64_t word)
{
    return (const void *)(uintptr_t)word;
}

// The same word for equal texts.
static inline uint64_t key_intern(const struct catalog *catalog, const char *text)
{
    return word_of(g_string_chunk_insert_const(catalog->strings, text));
}

// Sets a text field, and returns that as the label. NULL is unknown.
static inline char *key_set_text(json_t *fields, const char *name, const char *text)
{
    fields_set_text(fields, name, text);
    return g_strdup(text ?: "[unknown]");
}

// An of_cell() that gives the word of the cell's samples.
static inline struct key_value key_as_sampled(G_GNUC_UNUSED const struct catalog *catalog,
                                              G_GNUC_UNUSED const struct cell *cell, uint64_t word)
{
    return (struct key_value){word, 0};
}

// `key` must be among those that the profile was collected with, or have no `of_samples`.
static inline struct key_value key_of_cell(const struct key *key, const struct catalog *catalog,
                                           const struct profile *profile, const struct cell *cell)
{
    return key->of_cell(catalog, cell,
                        key->of_samples.of_batch
                            ? cell_word(profile_cells_of(profile, cell), cell, &key->of_samples)
                            : 0);
}
