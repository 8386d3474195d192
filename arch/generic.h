// The back end of last resort: any event's samples, at their own addresses, weighed by period.
#pragma once

#include "memlens/backend.h"

extern const struct backend generic_backend;
