// Decides whether the samples support another order of a struct's members. docs/layout.md gives the
// rules.
#pragma once

#include "views/layout/conflicts.h"

// What is known beside the cells.
struct layout_evidence {
    struct resolver *resolver;
    const struct profile *profile;
    const GArray *contended;  // From sharing_find(), or NULL.
    const GArray *footprints; // From footprints_estimate(), or NULL.
};

// Why no order is proposed.
enum no_proposal_reason {
    NO_PROPOSAL_NONE,
    NO_PROPOSAL_UNION,
    NO_PROPOSAL_FEW_SAMPLES,
    NO_PROPOSAL_UNEXPLAINED,
    NO_PROPOSAL_NO_FEWER_LINES,
    NO_PROPOSAL_SMALL_GAIN,
    NO_PROPOSAL_CACHED,
    NO_PROPOSAL_COUNT,
};

// For each: a word for JSON, and a sentence for people.
extern const struct no_proposal_reason_name {
    const char *word, *sentence;
} reason_names[NO_PROPOSAL_COUNT];

struct proposal {
    const struct type_usage *usage;
    struct constraint *constraints; // One for each member.
    struct arrangement *before;
    uint64_t lines_before; // The cache lines of the hot members.

    enum no_proposal_reason no_proposal_reason; // The rest holds only with NO_PROPOSAL_NONE.
    struct arrangement *after;
    uint64_t lines_after;
    GArray *separated; // Of struct member_conflict: those that no longer share a line.
    double share;      // Of all cost: that of the lines which it saves, or of the conflicts.
};

struct proposal *proposal_create(const struct layout_evidence *evidence,
                                 const struct type_usage *usage);
void proposal_destroy(struct proposal *proposal);
DEFINE_CLEANUP(proposal)

// What the new order gains, in sentences. The caller frees it.
char *proposal_describe(const struct proposal *proposal);

// Its name, or else its type. It is never NULL.
const char *layout_member_label(const struct layout_member *member);
