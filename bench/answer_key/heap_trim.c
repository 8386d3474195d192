// Builds each reply from pieces that come from malloc(), and frees them afterwards. The allocator
// then returns the top of the heap to the kernel, so the next reply faults the same pages in again.
// The fix is to raise the allocator's trim threshold, which `cached` mode does too.
// Cause: page_faults
#include "key.h"

#include <malloc.h>

enum {
    PIECES = 48,
    PIECE_WORDS = 1000,
    REPLIES = 6000
};

KEY_MEASURED uint64_t *build_piece(uint64_t first)
{
    uint64_t *piece = malloc(PIECE_WORDS * sizeof *piece);
    if (!piece)
        key_fail("out of memory");
    for (uint64_t i = 0; i < PIECE_WORDS; i++)
        piece[i] = first + i;
    return piece;
}

int main(int argc, char **argv)
{
    struct key key = key_parse(argc, argv);
    if (!key.slow)
        mallopt(M_TRIM_THRESHOLD, 64 << 20);
    key_start(&key);
    for (uint64_t reply = 0; reply < REPLIES; reply++) {
        uint64_t *pieces[PIECES];
        for (int i = 0; i < PIECES; i++)
            pieces[i] = build_piece(reply);
        key_keep((uintptr_t)pieces);
        for (int i = 0; i < PIECES; i++)
            free(pieces[i]);
    }
    return key_finish(&key);
}
