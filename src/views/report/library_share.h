// Leads from a report whose rows are in library code to `--by own-line`, and from there to `-g`.
#pragma once

#include "query/ranking.h"

void library_share_add_note(const struct ranking *ranking, GPtrArray *notes);
