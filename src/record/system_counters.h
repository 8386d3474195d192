// Reads the kernel's statistics.
#pragma once

#include "memlens/host.h"
#include "perfdata/counters.h"

struct counters system_counters_read(struct host *host);
