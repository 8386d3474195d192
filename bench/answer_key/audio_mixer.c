// Mixes 32 audio tracks, sample by sample. The tracks' buffers are 64 KB apart, so the 32 cache
// lines in use at any time all belong to one set, and evict each other. The fix is to start each
// buffer one cache line later than the one before.
// Cause: conflict_misses
#include "key.h"

enum {
    TRACKS = 32,
    FRAMES = 128,
    BUFFER_SAMPLES = 16384,
    LINE_SAMPLES = 16,
    PERIODS = 100000
};

KEY_MEASURED void mix(int32_t *output, const int32_t *const *tracks)
{
    for (int frame = 0; frame < FRAMES; frame++) {
        int32_t sum = 0;
        for (int track = 0; track < TRACKS; track++)
            sum += tracks[track][frame];
        output[frame] = sum / TRACKS;
    }
}

int main(int argc, char **argv)
{
    struct key key = key_parse(argc, argv);
    const size_t spacing = key.cached ? FRAMES : BUFFER_SAMPLES + (key.fixed ? LINE_SAMPLES : 0);
    int32_t *samples = key_allocate(TRACKS * spacing * sizeof *samples);
    int32_t *output = key_allocate(FRAMES * sizeof *output);
    const int32_t *tracks[TRACKS];
    for (size_t track = 0; track < TRACKS; track++) {
        tracks[track] = &samples[track * spacing];
        for (size_t frame = 0; frame < FRAMES; frame++)
            samples[track * spacing + frame] = (int32_t)key_random(&key, 65536) - 32768;
    }
    key_start(&key);
    for (int period = 0; period < PERIODS; period++) {
        mix(output, tracks);
        key_keep((uintptr_t)output);
    }
    return key_finish(&key);
}
