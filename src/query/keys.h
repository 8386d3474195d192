// A list of keys, as --by gives it.
#pragma once

#include "query/key.h"

#define KEYS_MAX 8

struct keys {
    unsigned count;
    const struct key *list[KEYS_MAX];
};

// Appends the keys in a list such as "process,line". A key of code brings "image" with it.
bool keys_add(struct keys *keys, const char *names, GError **error);

// Between spaces. It is never freed.
const char *keys_all_names(void);

// Of the column of one of them.
const char *keys_heading(const struct keys *keys, unsigned index);

bool keys_in_function(const struct keys *keys);
bool keys_read_lines(const struct keys *keys);
bool keys_read_accesses(const struct keys *keys);
bool keys_read_chains(const struct keys *keys);

// Whether rows by these keys get the timed loads of the profile's `joined`. Loads without call
// chains are left out of rows that go by chains, since they would land in other rows than their
// samples.
bool keys_can_join(const struct keys *keys, const struct profile *profile,
                   const struct profile *joined);
