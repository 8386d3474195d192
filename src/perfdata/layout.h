// Each event lays out its samples, and the trailers of its other records, in its own way. This
// finds the event that a record belongs to, and takes the record apart.
#pragma once

#include "perfdata/cursor.h"
#include "perfdata/recording.h"

#define EVENTS_MAX 4096
#define EVENT_IDS_MAX (4 << 20)

struct layouts;

struct layouts *layouts_create(struct recording *recording);
void layouts_destroy(struct layouts *layouts);

// Adds an event to the recording. `attr` is as long as the writer's struct was.
bool layouts_add_event(struct layouts *layouts, struct cursor attr, struct cursor ids,
                       GError **error);

// NULL for an unknown id.
struct event *layouts_event_with_id(const struct layouts *layouts, uint64_t id);

// Whether samples and all other records carry a time.
bool layouts_timed(const struct layouts *layouts);

// Fills in all but `order`, and gives the index of the event. False for a damaged sample.
bool layouts_parse_sample(struct layouts *layouts, const uint8_t *record, struct raw_sample *sample,
                          uint32_t *event);

// The time in the trailer of any other kernel record, or 0.
uint64_t layouts_trailer_time(const struct layouts *layouts, const uint8_t *record);
