// Random numbers that are the same in every run.
#pragma once

#include <stdint.h>

// Steps Knuth's 64-bit linear congruential generator, whose high bits are the good ones.
static inline unsigned random_below(uint64_t *state, unsigned limit)
{
    *state = *state * 6364136223846793005ULL + 1442695040888963407ULL;
    return (unsigned)(*state >> 33) % limit;
}
