// A workload for the kernel: it faults pages in, gives them back, and calls getppid() in between.
#include <sys/mman.h>
#include <unistd.h>

enum {
    ROUNDS = 200,
    PAGES = 1000,
    PAGE_BYTES = 4096,
    CALLS_PER_PAGE = 8,
};

int main(void)
{
    const size_t size = (size_t)PAGES * PAGE_BYTES;
    for (unsigned round = 0; round < ROUNDS; round++) {
        char *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (pages == MAP_FAILED)
            return 1;
        for (size_t offset = 0; offset < size; offset += PAGE_BYTES / CALLS_PER_PAGE)
            pages[offset] = (char)getppid();
        munmap(pages, size);
    }
    return 0;
}
