// Gives ids to cache lines, or to pages. There may be too many to give each a row, and then a first
// reading of the recording finds the costliest for a second.
#pragma once

#include "process/locator.h"

#define BLOCKS_CHOSEN 100000

enum {
    BLOCK_NONE,
    BLOCK_OTHER, // One of too many.
    FIRST_BLOCK,
};

struct blocks;

struct blocks *blocks_create(void);
void blocks_destroy(struct blocks *blocks);

// Gives the id of the block at each of `starts`, and adds to its score. Until blocks_choose(),
// samples must come in file order, on one thread.
void blocks_find_all(struct blocks *blocks, const struct place_in_memory *starts,
                     const float *scores, unsigned count, uint32_t *ids);
struct place_in_memory blocks_place(const struct blocks *blocks, uint32_t block);

// Whether there were too many for each to get an id. If so, call blocks_choose() and read again.
bool blocks_are_crowded(const struct blocks *blocks);

// From now on, only the costliest so far have ids. Earlier ids are void.
void blocks_choose(struct blocks *blocks);
