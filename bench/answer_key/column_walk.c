// Adds up each column of a tall table that is stored row by row. Each cache line is evicted before
// the next column comes to use it. The fix is to swap the loops, and walk along the rows.
// Cause: wasted_lines
#include "key.h"

enum {
    COLUMNS = 40,
    ROW_VISITS = 4 << 20
};

KEY_MEASURED void sum_by_columns(const uint64_t *table, size_t rows, uint64_t *sums)
{
    for (size_t column = 0; column < COLUMNS; column++) {
        uint64_t sum = 0;
        for (size_t row = 0; row < rows; row++)
            sum += table[row * COLUMNS + column];
        sums[column] += sum;
    }
}

KEY_MEASURED void sum_by_rows(const uint64_t *table, size_t rows, uint64_t *sums)
{
    for (size_t row = 0; row < rows; row++) {
        for (size_t column = 0; column < COLUMNS; column++)
            sums[column] += table[row * COLUMNS + column];
    }
}

int main(int argc, char **argv)
{
    struct key key = key_parse(argc, argv);
    const size_t rows = key.cached ? 256 : 1 << 20;
    const uint64_t *table = key_allocate(rows * COLUMNS * sizeof *table);
    uint64_t *sums = key_allocate(COLUMNS * sizeof *sums);
    key_start(&key);
    for (size_t done = 0; done < ROW_VISITS; done += rows)
        (key.fixed ? sum_by_rows : sum_by_columns)(table, rows, sums);
    return key_finish(&key);
}
