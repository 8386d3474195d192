// Reads debug information in child processes. libdwarf crashes, and corrupts its heap, on some
// damaged files, and those must cost only their own lines. Two of them also halve the time.
#pragma once

#include "symbolize/common/finder.h"
#include "symbolize/dwarf/queries.h"

#include <pthread.h>

struct dwarf_helpers;

// No process is started yet.
struct dwarf_helpers *dwarf_helpers_create(struct finder *finder);
void dwarf_helpers_destroy(struct dwarf_helpers *helpers);

// Starts the helpers that are not running.
void dwarf_helpers_start(struct dwarf_helpers *helpers);

// Makes the helpers open a file in the background. With `for_few`, only one helper reads it until a
// large batch of queries comes.
void dwarf_helpers_warm_up(struct dwarf_helpers *helpers, const struct elf_file *file,
                           bool for_few);

// Sorts `queries`, which are struct dwarf_query, and stores the result of each. The caller holds
// `lock`, which is released while the helpers work. Other threads may then call all but this
// function.
void dwarf_helpers_ask(struct dwarf_helpers *helpers, GArray *queries, struct result_pool *pool,
                       pthread_mutex_t *lock);

// What debug_info_status() has said so far.
struct symbol_status dwarf_helpers_status(const struct dwarf_helpers *helpers,
                                          const struct elf_file *file);
