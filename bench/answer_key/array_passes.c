// Moves particles by their speeds, with one pass over 384 MB for each time step. Memory cannot
// deliver the data as fast as the loop uses it. The fix is to take all steps on one small block
// before going on to the next.
// Cause: bandwidth
#include "key.h"

enum {
    PARTICLES = 24 << 20,
    BLOCK = 1024,
    TIME_STEPS = 60
};

KEY_MEASURED void advance(double *restrict positions, const double *restrict speeds, size_t count)
{
    // Two at a time, which lets the compiler use vector instructions.
    for (size_t i = 0; i < count; i += 2) {
        positions[i] += 0.01 * speeds[i];
        positions[i + 1] += 0.01 * speeds[i + 1];
    }
}

int main(int argc, char **argv)
{
    struct key key = key_parse(argc, argv);
    const size_t count = key.cached ? BLOCK : PARTICLES, block = key.slow ? PARTICLES : BLOCK;
    double *positions = key_allocate(count * sizeof *positions);
    const double *speeds = key_allocate(count * sizeof *speeds);
    key_start(&key);
    for (size_t done = 0; done < PARTICLES; done += block) {
        for (int step = 0; step < TIME_STEPS; step++)
            advance(positions + done % count, speeds + done % count, block);
    }
    return key_finish(&key);
}
