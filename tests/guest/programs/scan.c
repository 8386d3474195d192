// Reads a buffer that is larger than every cache, in three ways.
//
// `chase` follows pointers, so one miss is in flight at a time. `scan_lines` reads a word of each
// line, and its misses overlap. `scan_pairs` reads two, and the second finds the line on its way.
// The arguments name those to run.
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define FUNCTION __attribute__((noinline, noipa))

enum {
    LINES = 1 << 19, // Twice the size of the model's L3.
    SCANS = 12,
};

struct line {
    struct line *volatile next;
    volatile long words[7];
};

FUNCTION void chase(const struct line *line)
{
    for (size_t i = 0; i < 3 * LINES; i++)
        line = line->next;
}

FUNCTION void scan_lines(const struct line *lines)
{
    for (size_t scan = 0; scan < SCANS; scan++)
        for (size_t i = 0; i < LINES; i++)
            (void)lines[i].words[0];
}

FUNCTION void scan_pairs(const struct line *lines)
{
    for (size_t scan = 0; scan < SCANS; scan++)
        for (size_t i = 0; i < LINES; i++) {
            (void)lines[i].words[0];
            (void)lines[i].words[1];
        }
}

int main(int argc, char **argv)
{
    const size_t size = LINES * sizeof(struct line);
    struct line *lines =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    // Small pages give page walks to count.
    if (lines == MAP_FAILED || madvise(lines, size, MADV_NOHUGEPAGE) != 0)
        return 1;
    for (size_t i = 0; i < LINES; i++)
        lines[i].next = &lines[(i * 1664525 + 1013904223) % LINES];
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "chase") == 0)
            chase(lines);
        else if (strcmp(argv[i], "scan_lines") == 0)
            scan_lines(lines);
        else if (strcmp(argv[i], "scan_pairs") == 0)
            scan_pairs(lines);
        else
            return 2;
    }
    return 0;
}
