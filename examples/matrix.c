// Adds up each column of a large matrix. docs/hot-spot.md finds the slow line, and fixes it.
#include <stdio.h>

#define ROWS 32768
#define COLUMNS 1024

static long matrix[ROWS][COLUMNS];
static long sums[COLUMNS];

__attribute__((noinline)) static void sum_columns(void)
{
#ifndef BY_ROW
    for (int column = 0; column < COLUMNS; column++)
        for (int row = 0; row < ROWS; row++)
            sums[column] += matrix[row][column];
#else
    for (int row = 0; row < ROWS; row++)
        for (int column = 0; column < COLUMNS; column++)
            sums[column] += matrix[row][column];
#endif
}

int main(void)
{
    for (int row = 0; row < ROWS; row++)
        for (int column = 0; column < COLUMNS; column++)
            matrix[row][column] = row ^ column;
    for (int pass = 0; pass < 10; pass++)
        sum_columns();
    printf("%ld\n", sums[1]);
}
