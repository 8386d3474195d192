// Writes the feature table, from which perf learns the machine, the events and the build ids.
#pragma once

#include "perfdata/format.h"
#include "perfdata/recording.h"

void feature_add_build_id_record(GByteArray *bytes, const char *path, const struct build_id *id,
                                 bool kernel);

// Adds the table and its sections, to be written straight after the data, and sets their bits in
// `header`. `build_ids` holds RECORD_BUILD_ID records.
void feature_add_table(GByteArray *bytes, const struct recording *recording,
                       const GByteArray *build_ids, struct file_header *header);
