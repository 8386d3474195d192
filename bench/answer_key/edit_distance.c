// A control: computes the edit distance between two strings, keeping one row of the table. Every
// step loads and stores, but all the data fits in L1. The time goes to comparisons that each need
// the result of the one before, so there is no memory problem to fix.
// Cause: none
#include "key.h"

enum {
    LENGTH = 1000,
    PAIRS = 700
};

static uint32_t minimum(uint32_t a, uint32_t b)
{
    return a < b ? a : b;
}

KEY_MEASURED uint32_t edit_distance(const uint8_t *a, const uint8_t *b, uint32_t *row)
{
    for (uint32_t j = 0; j <= LENGTH; j++)
        row[j] = j;
    for (uint32_t i = 1; i <= LENGTH; i++) {
        uint32_t diagonal = row[0], left = i;
        row[0] = i;
        for (uint32_t j = 1; j <= LENGTH; j++) {
            const uint32_t above = row[j];
            left = minimum(minimum(above, left) + 1, diagonal + (a[i - 1] != b[j - 1]));
            row[j] = left;
            diagonal = above;
        }
    }
    return row[LENGTH];
}

int main(int argc, char **argv)
{
    struct key key = key_parse(argc, argv);
    uint8_t *text = key_allocate(2 * LENGTH + PAIRS);
    uint32_t *row = key_allocate((LENGTH + 1) * sizeof *row);
    for (int i = 0; i < 2 * LENGTH + PAIRS; i++)
        text[i] = (uint8_t) "ACGT"[key_random(&key, 4)];
    key_start(&key);
    for (int pair = 0; pair < PAIRS; pair++)
        key_keep(edit_distance(text, text + LENGTH + pair, row));
    return key_finish(&key);
}
