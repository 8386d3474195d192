// Puts a proposal, or the reason why there is none, into words that fit the struct's language.
#pragma once

#include "views/layout/proposal.h"

// For each: a word for JSON, and a sentence for people.
extern const struct no_proposal_reason_name {
    const char *word, *sentence;
} reason_names[NO_PROPOSAL_COUNT];

// For each: a word for JSON, and how the headings in `layout` and in a report begin.
extern const struct proposal_kind_name {
    const char *word, *heading, *subject;
} proposal_kind_names[PROPOSAL_KIND_COUNT];

// Why there is no proposal.
const char *proposal_describe_reason(const struct proposal *proposal);

// The caller frees the results of these.

// What the proposal changes.
char *proposal_describe(const struct proposal *proposal);

char *proposal_describe_gain(const struct proposal *proposal);

// What else the change takes, and what it may break.
char *proposal_describe_steps(const struct proposal *proposal);
