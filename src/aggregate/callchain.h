// Gives each distinct chain of callers an id. docs/views.md says how a chain is read.
#pragma once

#include "process/locator.h"
#include "symbolize/resolver.h"

#define NO_CALLER 0
#define CHAIN_DEPTH_MAX 512
#define CALLCHAINS_MAX 20000000

// Why chains lack their outer calls, for the warnings of the recorder and of the reader.
#define CHAIN_TOO_DEEP "memlens keeps only the innermost " G_STRINGIFY(CHAIN_DEPTH_MAX) " frames"
#define CHAIN_ON_OTHER_STACK "they are in a signal handler that runs on an alternate stack"

struct callchains;

struct callchains *callchains_create(struct resolver *resolver);
void callchains_destroy(struct callchains *callchains);

// One thread's caches in front of the shared table. The arguments outlive it.
struct callchain_reader;

struct callchain_reader *callchain_reader_create(struct callchains *callchains,
                                                 struct locator *locator);
void callchain_reader_destroy(struct callchain_reader *reader);

// The callers of the sample at `leaf`, or with `nearest` only the first of them.
uint32_t callchain_read(struct callchain_reader *reader, const struct raw_sample *raw,
                        struct site leaf, bool nearest);

// Ids are under this.
uint32_t callchains_count(struct callchains *callchains);

// The innermost call of a chain, and the chain that leads to that.
struct site callchains_site(struct callchains *callchains, uint32_t chain);
uint32_t callchains_outer(struct callchains *callchains, uint32_t chain);

// For when no other thread reads chains.
void callchains_explain(const struct callchains *callchains, GPtrArray *warnings);
