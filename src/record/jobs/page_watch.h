// Learns which mappings got huge pages, by polling the sampled processes. That can be slow, so it
// has a thread of its own.
#pragma once

#include "perfdata/writer.h"

struct page_watch;

struct page_watch *page_watch_create(void);
void page_watch_destroy(struct page_watch *watch);
DEFINE_CLEANUP(page_watch)

// For each sample.
void page_watch_see(struct page_watch *watch, uint32_t pid, uint64_t time);
void page_watch_finish(struct page_watch *watch, struct writer *writer);
