#pragma once

// Puts what is allocated next, by any thread, on huge pages where the system gives them on request.
// Tallies are updated at random, and on small pages a tenth of a report's time is TLB misses.
void heap_prefer_huge_pages(void);
