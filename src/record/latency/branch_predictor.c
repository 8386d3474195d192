#include "record/latency/branch_predictor.h"

#include "base/order.h"

#include <glib.h>

#define TABLE_BITS 13
#define HISTORY_BITS_PER_BRANCH 2
#define CONFIDENCE_MAX 3

// Each table looks at more of the latest branches than the one before.
static const unsigned history_lengths[] = {0, 4, 12, 32};

// Where one branch went, the last times that the same branches came before it.
struct prediction {
    uint32_t target;
    uint16_t tag;
    uint8_t confidence;
};

struct branch_predictor {
    struct prediction tables[G_N_ELEMENTS(history_lengths)][1 << TABLE_BITS];
};

struct branch_predictor *branch_predictor_create(void)
{
    return g_new0(struct branch_predictor, 1);
}

// Returns are taken to be predicted, from the CPU's stack of calls.
static bool needs_prediction(const struct step *step)
{
    return step->operation == DO_BRANCH ||
           ((step->operation == DO_JUMP || step->operation == DO_CALL) && !step_is_direct(step));
}

// The longest history that was seen before gives the guess. After a wrong guess, the next longer
// one gets an entry. Returns whether the guess was right. A branch that was never seen counts as
// right, since the CPU sees far more of the program than bursts do.
static bool predict(struct branch_predictor *predictor, uint32_t ip, uint64_t history,
                    uint32_t target)
{
    struct prediction *longer = NULL;
    uint16_t longer_tag = 0;
    bool is_right = true;
    for (size_t i = G_N_ELEMENTS(history_lengths); i-- > 0;) {
        const unsigned bits = history_lengths[i] * HISTORY_BITS_PER_BRANCH;
        const uint64_t recent = bits ? history << (64 - bits) >> (64 - bits) : 0;
        const uint64_t hash =
            ((recent ^ recent >> 29) * UINT64_C(0xff51afd7ed558ccd) + ip) * HASH_MULTIPLIER;
        struct prediction *entry = &predictor->tables[i][hash >> (64 - TABLE_BITS)];
        const uint16_t tag = (uint16_t)(hash >> 32);
        if (entry->tag != tag) {
            longer = entry;
            longer_tag = tag;
            continue;
        }
        is_right = entry->target == target;
        if (is_right) {
            entry->confidence = (uint8_t)MIN(entry->confidence + 1, CONFIDENCE_MAX);
            return true;
        }
        if (entry->confidence)
            entry->confidence--;
        else
            entry->target = target;
        break;
    }
    if (longer)
        *longer = (struct prediction){target, longer_tag};
    return is_right;
}

void branch_predictor_run(struct branch_predictor *predictor, struct dataflow *flow)
{
    uint64_t history = 0;
    for (unsigned index = 1; index < flow->count; index++) {
        struct node *node = &flow->nodes[index];
        if (!needs_prediction(node->step))
            continue;
        const uint32_t ip = node->entry->ip, target = node[1].entry->ip;
        node->is_mispredicted = !predict(predictor, ip, history, target);
        const uint32_t outcome = node->step->operation == DO_BRANCH
                                     ? target != ip + node->step->length
                                     : target * 2654435761U >> 26;
        history = history << HISTORY_BITS_PER_BRANCH ^ outcome;
    }
}
