#include "views/layout/wording.h"

#include <inttypes.h>
#include <math.h>

#define PAIRS_NAMED_MAX 3

const struct no_proposal_reason_name reason_names[NO_PROPOSAL_COUNT] = {
    [NO_PROPOSAL_UNION] = {"union", "The members of a union have no order."},
    [NO_PROPOSAL_FEW_SAMPLES] =
        {"too_few_samples",
         "It has fewer than " G_STRINGIFY(
             PROPOSAL_SAMPLES_MIN) " samples. Record for longer, or with a shorter --period."},
    [NO_PROPOSAL_UNEXPLAINED] =
        {"unexplained_offsets", "Its offsets look deliberate: it is packed or all bytes, or "
                                "has unnamed padding, a marker of size 0 or a virtual base class."},
    [NO_PROPOSAL_NO_FEWER_LINES] =
        {"no_fewer_lines", "No order was found that puts its hot members in fewer cache lines."},
    [NO_PROPOSAL_SMALL_GAIN] = {"small_gain", "Another layout would save under 5% of its cost."},
    [NO_PROPOSAL_CACHED] = {"fits_in_cache",
                            "The hot members of all its objects in use fit in the L1 cache."},
    [NO_PROPOSAL_CONTENDED] = {"contended",
                               "Threads contend for the same member, or for the elements of one "
                               "array, so no order helps. memlens report says what to do."},
    [NO_PROPOSAL_NO_LARGE_VARIANT] = {"no_large_variant",
                                      "Boxing its largest variant would not halve its size."},
};

const struct proposal_kind_name proposal_kind_names[PROPOSAL_KIND_COUNT] = {
    [PROPOSAL_REORDER] = {"reorder", "Proposed order for ",
                          "a costly order of members in the type "},
    [PROPOSAL_SEPARATE_MEMBERS] = {"separate_members", "Proposed order for ",
                                   "a costly order of members in the type "},
    [PROPOSAL_SEPARATE_OBJECTS] = {"separate_objects", "Proposed padding for ",
                                   "threads whose cache lines overlap in "},
    [PROPOSAL_BOX_VARIANT] = {"box_variant", "Proposed Box for ", "one large variant in "},
};

static const struct {
    const char *own_lines;  // How to give each object its cache lines.
    const char *allocation; // What an object that is aligned to a line needs, or NULL.
    const char *new_order;  // What a new order needs, or may break.
} language_words[LANGUAGE_COUNT] = {
    [LANGUAGE_OTHER] = {"Align or pad it to a multiple of 64 bytes", NULL,
                        "Check that nothing relies on the present order."},
    [LANGUAGE_C] = {"Align it to 64 bytes",
                    "On the heap, take it from aligned_alloc(64, size), since malloc() aligns to "
                    "only 16 bytes.",
                    "Check that nothing relies on the present order, such as a cast to another "
                    "struct, a memset() of some members, an initializer without names, or an ABI."},
    [LANGUAGE_CXX] =
        {"Declare it alignas(64)",
         "Build as C++17 or later, so that new and the containers keep that alignment.",
         "Members are constructed in their new order. Check that no initializer and no ABI relies "
         "on the present one."},
    [LANGUAGE_RUST] = {"Declare it #[repr(align(64))]", NULL,
                       "Without #[repr(C)], rustc chooses an order of its own. Fields are dropped "
                       "in their new order."},
    [LANGUAGE_GO] = {"Pad it with a last field _ [64]byte", NULL,
                     "Check that nothing relies on the present order, such as a literal without "
                     "field names, or encoding/binary."},
};

const char *proposal_describe_reason(const struct proposal *proposal)
{
    return proposal->no_proposal_reason == NO_PROPOSAL_NO_FEWER_LINES && proposal->lines_before == 1
               ? "Its hot members are in one cache line already."
               : reason_names[proposal->no_proposal_reason].sentence;
}

static void describe_conflicts(GString *text, const struct proposal *proposal)
{
    const struct layout_member *members = proposal->usage->layout->members;
    for (guint i = 0; i < MIN(proposal->separated->len, PAIRS_NAMED_MAX); i++) {
        const struct member_conflict *pair =
            &g_array_index(proposal->separated, struct member_conflict, i);
        g_string_append_printf(text, "One thread writes %s while another uses %s. ",
                               layout_member_label(&members[pair->written]),
                               layout_member_label(&members[pair->other]));
    }
    g_string_append(text, "The proposed order puts such members in different cache lines.");
}

static void describe_box(GString *text, const struct proposal *proposal)
{
    const struct type_usage *usage = proposal->usage;
    const struct layout_member *variant = &usage->layout->members[proposal->boxed];
    g_string_append_printf(
        text,
        "Every value is as large as the variant %s. With its %" PRIu64
        " bytes in a Box, more values share a cache line, but each access to "
        "them follows one more pointer. So it pays only if that variant is rare.",
        layout_member_label(variant), variant->data_size);
}

char *proposal_describe(const struct proposal *proposal)
{
    const struct type_layout *layout = proposal->usage->layout;
    GString *text = g_string_new(NULL);
    switch (proposal->kind) {
    case PROPOSAL_SEPARATE_MEMBERS:
        describe_conflicts(text, proposal);
        break;
    case PROPOSAL_SEPARATE_OBJECTS:
        g_string_printf(text,
                        "Such an object shares a cache line with data that another thread uses, "
                        "and one of them writes there. %s, so that it has its lines to itself.",
                        language_words[layout->language].own_lines);
        break;
    case PROPOSAL_BOX_VARIANT:
        describe_box(text, proposal);
        break;
    default:
        g_string_printf(text,
                        "The hot members take %" PRIu64 " cache lines now, and %" PRIu64
                        " in the proposed order, if an object starts at a multiple of %d bytes.",
                        proposal->lines_before, proposal->lines_after, LINE_SIZE);
    }
    if (proposal->after->size != layout->size)
        g_string_append_printf(text, " Its size goes from %" PRIu64 " to %s%" PRIu64 " bytes.",
                               layout->size, layout_is_enum(layout) ? "at most " : "",
                               proposal->after->size);
    return g_string_free(text, false);
}

char *proposal_describe_gain(const struct proposal *proposal)
{
    static const char *const if_small[DRAWBACK_COUNT] = {
        [DRAWBACK_NONE] = "That is too little to be worth the change.",
        [DRAWBACK_USED_APART] = ("Its hot members are seldom used together, so the new order helps "
                                 "more only if it makes them all fit in a cache."),
        [DRAWBACK_BOX_IS_USED] = "That variant is used so often that the program may get slower.",
    };
    const char *verdict =
        proposal->is_worthwhile ? "Measure it with memlens compare." : if_small[proposal->drawback];
    const double amount = isnan(proposal->gain) ? proposal->share : proposal->gain;
    if (amount < 0.005)
        return g_strconcat("It would likely gain next to nothing. ", verdict, NULL);
    if (isnan(proposal->gain))
        return g_strdup_printf(
            "It would save up to %.0f%% of the cost, and this recording does not tell "
            "how much CPU time that is. %s",
            100 * amount, verdict);
    if (amount - proposal->likely_gain >= 0.02)
        return g_strdup_printf("It would likely gain %.0f%% of the CPU time, and up to %.0f%% if "
                               "the fewer lines then fit in a faster cache. %s",
                               100 * proposal->likely_gain, 100 * amount, verdict);
    return g_strdup_printf("It would gain up to %.0f%% of the CPU time. %s", 100 * amount, verdict);
}

char *proposal_describe_steps(const struct proposal *proposal)
{
    const struct type_layout *layout = proposal->usage->layout;
    const struct arrangement *after = proposal->after;
    g_autoptr(GStrvBuilder) sentences = g_strv_builder_new();
    const char *allocation =
        type_usage_is_in_kernel(proposal->usage)
            ? "Allocate it from a slab cache made with KMEM_CACHE(), which keeps that alignment."
            : language_words[layout->language].allocation;
    if (after->has_own_lines && allocation)
        g_strv_builder_add(sentences, allocation);
    g_autofree char *padding =
        g_strdup_printf("To keep the elements of an array aligned, pad it to %" PRIu64 " bytes.",
                        (after->size / LINE_SIZE + 1) * LINE_SIZE);
    if (proposal->kind == PROPOSAL_REORDER && layout->size % LINE_SIZE == 0 &&
        after->size % LINE_SIZE)
        g_strv_builder_add(sentences, padding);
    if (proposal_has_new_order(proposal))
        g_strv_builder_add(sentences, language_words[layout->language].new_order);
    g_auto(GStrv) all = g_strv_builder_end(sentences);
    return g_strjoinv(" ", all);
}
