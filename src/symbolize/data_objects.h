// Says what a data address is: a variable, a heap block by its allocation, or else its mapping.
// Several threads may find ids at once.
#pragma once

#include "process/locator.h"
#include "symbolize/own_code.h"

#define LINE_SIZE 64

struct object {
    const char *kind; // "global", "heap", "stack" or "other".
    const char *name;
    const char *member;          // The name, with the path to the member where one is known.
    const char *function, *file; // Of an allocation whose line is known. Otherwise NULL.
    uint32_t line;
};

enum object_detail {
    DETAIL_OBJECT,
    DETAIL_MEMBER, // In a large array, all elements are one member.
    DETAIL_BYTE,
};

struct data_objects;

struct data_objects *data_objects_create(struct resolver *resolver, struct own_code *own);
void data_objects_destroy(struct data_objects *objects);

// Gives the id of what each sample accessed: 0 if it has no address, or is skipped. `skipped` may
// be NULL. Each shared lock is taken a few times for all the samples, and not for each.
#define OBJECTS_AT_ONCE_MAX VARIABLES_AT_ONCE_MAX
void data_objects_find(struct data_objects *objects, struct locator *locator,
                       const struct sample *samples, const bool *skipped, unsigned count,
                       enum object_detail detail, uint32_t *ids);

// The two halves of data_objects_find(). Only the second unpacks the allocation log. It takes the
// id from the first, and may be called after the last sample.
uint32_t data_objects_find_static(struct data_objects *objects, struct locator *locator,
                                  const struct sample *sample, enum object_detail detail);
uint32_t data_objects_find_heap(struct data_objects *objects, struct locator *locator,
                                const struct raw_sample *raw, uint64_t address, uint32_t id);

const struct object *data_objects_name(struct data_objects *objects, uint32_t id);
void data_objects_name_all(struct data_objects *objects, const uint32_t *ids, unsigned count,
                           const struct object **named);

// The same, but ids whose names are equal all give the first of them that was asked for.
const struct object *data_objects_name_once(struct data_objects *objects, uint32_t id);

// Appends what was wrong with the logs of allocations that were needed.
void data_objects_add_warnings(const struct data_objects *objects, GPtrArray *warnings);
