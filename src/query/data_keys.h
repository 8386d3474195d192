// The keys that go by the data that a sample accessed.
#pragma once

#include "query/key.h"

// Such as "0x7f12a0" or "shared 1+0x40". The caller frees it.
char *data_keys_place_text(struct place_in_memory place);
