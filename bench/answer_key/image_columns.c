// Adds up each column of an image whose rows are 2 KB long. A column's cache lines would fit in L1,
// but with that stride they all compete for a few sets. The fix is to pad each row by one line.
// Cause: conflict_misses
#include "key.h"

enum {
    WIDTH = 2048,
    HEIGHT = 400,
    FRAMES = 700
};

KEY_MEASURED uint64_t column_sum(const uint8_t *top, size_t pitch)
{
    uint64_t sum = 0;
    for (size_t y = 0; y < HEIGHT; y++)
        sum += top[y * pitch];
    return sum;
}

int main(int argc, char **argv)
{
    struct key key = key_parse(argc, argv);
    const size_t pitch = key.slow ? WIDTH : WIDTH + 64;
    uint8_t *image = key_allocate(HEIGHT * pitch);
    for (size_t i = 0; i < HEIGHT * pitch; i++)
        image[i] = (uint8_t)key_random(&key, 256);
    key_start(&key);
    for (int frame = 0; frame < FRAMES; frame++) {
        for (size_t x = 0; x < WIDTH; x++)
            key_keep(column_sum(image + x, pitch));
    }
    return key_finish(&key);
}
