// Decides whether the samples support another layout of a struct, and what that would gain.
// docs/layout.md gives the rules.
#pragma once

#include "views/layout/conflicts.h"

#define PROPOSAL_SAMPLES_MIN 100

// What a proposal rests on, apart from the struct's own samples.
struct layout_evidence {
    struct resolver *resolver;
    const struct profile *profile;
    const struct intern_table *replays; // From replays_by_site().
    const GArray *contended;            // From sharing_find(), or NULL.
    const GArray *footprints;           // From footprints_estimate(), or NULL.
};

enum proposal_kind {
    PROPOSAL_REORDER,          // Puts the hot members in fewer cache lines.
    PROPOSAL_SEPARATE_MEMBERS, // Gives the members that threads contend for lines of their own.
    PROPOSAL_SEPARATE_OBJECTS, // Gives each object lines of its own.
    PROPOSAL_BOX_VARIANT,      // Moves the largest variant of a Rust enum to the heap.
    PROPOSAL_KIND_COUNT,
};

enum no_proposal_reason {
    NO_PROPOSAL_NONE,
    NO_PROPOSAL_UNION,
    NO_PROPOSAL_FEW_SAMPLES,
    NO_PROPOSAL_UNEXPLAINED,
    NO_PROPOSAL_NO_FEWER_LINES,
    NO_PROPOSAL_SMALL_GAIN,
    NO_PROPOSAL_CACHED,
    NO_PROPOSAL_CONTENDED,
    NO_PROPOSAL_NO_LARGE_VARIANT,
    NO_PROPOSAL_COUNT,
};

// Why a proposal gains less than it seems to.
enum drawback {
    DRAWBACK_NONE,
    DRAWBACK_USED_APART,  // The hot members are seldom used together.
    DRAWBACK_BOX_IS_USED, // Most accesses are to the variant that would be boxed.
    DRAWBACK_COUNT,
};

struct proposal {
    const struct type_usage *usage;
    struct constraint *constraints; // One for each member.
    struct arrangement *before;
    uint64_t lines_before; // The cache lines of the hot members.

    enum no_proposal_reason no_proposal_reason; // The rest holds only with NO_PROPOSAL_NONE.
    enum proposal_kind kind;
    struct arrangement *after;
    uint64_t lines_after;
    GArray *separated; // Of struct member_conflict: those that no longer share a line.
    uint32_t boxed;    // The index of the variant to box.

    double share; // Of all cost: that of the accesses whose wait it would remove.
    double gain;  // The most of the CPU time that would go. NAN if the profile has no gains.
    // How much of that would go even if the objects fit in no more caches than they do now. NAN
    // unless it is a new order, and there are replays.
    double likely_gain;
    enum drawback drawback;
    bool is_worthwhile; // The gain may be large enough to measure.
};

// If the profile is to give a gain, call gains_create() before type_usages_create().
struct proposal *proposal_create(const struct layout_evidence *evidence,
                                 const struct type_usage *usage);
void proposal_destroy(struct proposal *proposal);
DEFINE_CLEANUP(proposal)

static inline bool proposal_has_new_order(const struct proposal *proposal)
{
    return proposal->kind == PROPOSAL_REORDER || proposal->kind == PROPOSAL_SEPARATE_MEMBERS;
}
