// Copies 32 long columns into a table that is stored row by row, one column at a time. Each store
// fills 8 bytes of a cache line, which is evicted before the next column reaches it. The fix is to
// copy all columns for a few rows before going on to the next rows.
// Cause: wasted_lines
#include "key.h"

enum {
    COLUMNS = 32,
    BLOCK = 50,
    STEPS = 240000000
};

KEY_MEASURED void copy_strided(double *to, const double *from, size_t count, size_t stride)
{
    for (size_t i = 0; i < count; i++)
        to[i * stride] = from[i];
}

int main(int argc, char **argv)
{
    struct key key = key_parse(argc, argv);
    // Each row has eight spare cells, so that the stride is not a power of two.
    const size_t rows = key.cached ? 250 : 625000, stride = COLUMNS + 8;
    const size_t block = key.fixed ? BLOCK : rows;
    const double *columns = key_allocate(rows * COLUMNS * sizeof *columns);
    double *table = key_allocate(rows * stride * sizeof *table);
    key_start(&key);
    for (size_t done = 0; done < STEPS; done += rows * COLUMNS) {
        for (size_t row = 0; row < rows; row += block) {
            for (size_t column = 0; column < COLUMNS; column++)
                copy_strided(&table[row * stride + column], &columns[column * rows + row], block,
                             stride);
        }
        key_keep((uintptr_t)table);
    }
    return key_finish(&key);
}
