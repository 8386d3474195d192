// The JSON of one struct in `memlens layout`. docs/json.md describes it.
#include "query/code_keys.h"
#include "views/layout/output.h"
#include "views/layout/source.h"
#include "views/layout/wording.h"
#include "views/values.h"

static json_t *json_of_placement(const struct type_layout *layout,
                                 const struct arrangement *arrangement, uint32_t index,
                                 uint64_t *end)
{
    const struct placement *place = &arrangement->placements[index];
    const struct layout_member *member = &layout->members[place->member];
    return json_pack("{so so so so so so so}", "name", text_to_json(member->name), "type",
                     text_to_json(member->type), "offset", json_count(place->offset), "size",
                     json_count(place->size), "bit_offset",
                     member->bit_size ? json_count(place->bit_offset) : json_null(), "bit_size",
                     member->bit_size ? json_count(member->bit_size) : json_null(),
                     "hole_bits_before",
                     json_count(arrangement_hole(arrangement, layout, index, end)));
}

static json_t *json_with_usage(json_t *object, const struct profile *profile,
                               const struct member_usage *usage)
{
    fields_set(object, "reads", json_count(usage->reads));
    fields_set(object, "writes", json_count(usage->writes));
    return json_with_figures(object, profile, usage->tally ?: &(const struct tally){0});
}

static json_t *json_of_proposal(const struct proposal *proposal)
{
    const struct type_layout *layout = proposal->usage->layout;
    json_t *members = json_array(), *separated = json_array();
    uint64_t end = 0;
    for (uint32_t i = 0; i < layout->count; i++) {
        const struct placement *place = &proposal->after->placements[i];
        json_t *member = json_of_placement(layout, proposal->after, i, &end);
        fields_set(member, "index", json_count(place->member));
        fields_set_integer(member, "alignas", place->starts_line && layout_can_be_aligned(layout),
                           LINE_SIZE);
        json_array_append_new(members, member);
    }
    for (guint i = 0; i < proposal->separated->len; i++) {
        const struct member_conflict *pair =
            &g_array_index(proposal->separated, struct member_conflict, i);
        json_array_append_new(
            separated,
            json_pack("{so so}", "written",
                      text_to_json(layout_member_label(&layout->members[pair->written])), "other",
                      text_to_json(layout_member_label(&layout->members[pair->other]))));
    }
    g_autofree char *source = source_of_proposal(proposal);
    return json_pack(
        "{ss so so so so so sb so so so so}", "kind", proposal_kind_names[proposal->kind].word,
        "size", json_count(proposal->after->size), "hot_lines", json_count(proposal->lines_after),
        "share", json_finite(proposal->share), "gain", json_finite(proposal->gain), "likely_gain",
        json_finite(proposal->likely_gain), "worthwhile", proposal->is_worthwhile, "separated",
        separated, "boxed",
        text_to_json(proposal->kind == PROPOSAL_BOX_VARIANT ? layout->members[proposal->boxed].name
                                                            : NULL),
        "members", members, "source", text_to_json(source));
}

json_t *json_of_layout(const struct layout_evidence *evidence, const struct proposal *proposal)
{
    const struct type_usage *usage = proposal->usage;
    const struct type_layout *layout = usage->layout;
    json_t *members = json_array();
    uint64_t end = 0;
    for (uint32_t i = 0; i < layout->count; i++) {
        json_t *member = json_of_placement(layout, proposal->before, i, &end);
        json_object_update_new(member, json_pack("{sb sb sb}", "base", layout->members[i].is_base,
                                                 "fixed", layout->members[i].is_fixed, "hot",
                                                 proposal->constraints[i].heat == HEAT_HOT));
        json_array_append_new(members,
                              json_with_usage(member, evidence->profile, &usage->members[i]));
    }
    g_autofree char *function =
        key_describe_function(resolver_function(evidence->resolver, usage->costliest->site));
    return json_pack(
        "{so ss ss? so so so so so so so so so so ss?}", "type", text_to_json(layout->name),
        "keyword", layout->keyword, "language", language_names[layout->language], "size",
        json_count(layout->size), "alignment", json_count(layout->alignment), "padding_bits",
        json_count(arrangement_hole(proposal->before, layout, layout->count, &end)), "share",
        json_finite(profile_share(evidence->profile, &usage->sums)), "samples",
        json_count(usage->sums.samples), "function", text_to_json(function), "hot_lines",
        json_count(proposal->lines_before), "members", members, "unplaced",
        json_with_usage(json_object(), evidence->profile, &usage->unplaced), "proposal",
        proposal->no_proposal_reason ? json_null() : json_of_proposal(proposal), "no_proposal",
        reason_names[proposal->no_proposal_reason].word);
}
