// Which NUMA node each CPU and each block of memory is in.
#pragma once

#include "memlens/host.h"
#include "perfdata/writer.h"

void nodes_describe(struct host *host, struct writer *writer);
