// Reads what perf says about a recording: the machine, the names of events and PMUs, and build ids.
#pragma once

#include "perfdata/sample_parser.h"

// Whether features_read() has any use for a section.
bool features_wanted(uint64_t feature);

// Reads a section of the feature table, or of a RECORD_FEATURE. False if it is damaged.
bool features_read(struct recording *recording, uint64_t feature, struct cursor section);

void features_read_build_id(struct recording *recording, const uint8_t *record);
void features_read_event_update(const struct sample_parser *parser, const uint8_t *record);

// Gives each event its PMU, and a name if it has none. In a pipe these arrive in any order.
void features_complete_events(const struct recording *recording);
