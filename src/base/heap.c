#include "base/heap.h"

#include <malloc.h>
#include <stdlib.h>
#include <sys/mman.h>

enum {
    HUGE_PAGE = 2 << 20,
    STRETCH = 64 << 20, // Only what is touched takes memory.
    USUAL_MMAP_MAX = 65536,
};

// glibc.malloc.hugetlb would do this, but can be set only before the program starts. So grow the
// heap by one large block, advise huge pages for it, and free it for malloc to hand out again.
void heap_prefer_huge_pages(void)
{
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_TRIM_THRESHOLD, 2 * STRETCH);
    mallopt(M_MMAP_MAX, 0);
    void *stretch = aligned_alloc(HUGE_PAGE, STRETCH);
    mallopt(M_MMAP_MAX, USUAL_MMAP_MAX);
    if (stretch)
        madvise(stretch, STRETCH, MADV_HUGEPAGE);
    free(stretch);
}
