// Maps a new buffer of 8 MB for each frame, and unmaps it afterwards. The kernel must fault in and
// clear every page again each time. The fix is to keep one buffer for all frames.
// Cause: page_faults
#include "key.h"

enum {
    PIXELS = 2 << 20,
    FRAMES = 160
};

KEY_MEASURED void draw(uint32_t *pixels, uint32_t frame)
{
    for (uint32_t i = 0; i < PIXELS; i++)
        pixels[i] = i + frame;
}

int main(int argc, char **argv)
{
    struct key key = key_parse(argc, argv);
    const size_t size = PIXELS * sizeof(uint32_t);
    uint32_t *kept = key_allocate_pages(size, MADV_NOHUGEPAGE);
    key_start(&key);
    for (uint32_t frame = 0; frame < FRAMES; frame++) {
        uint32_t *pixels = key.slow ? key_map(size, MADV_NOHUGEPAGE) : kept;
        draw(pixels, frame);
        key_keep(pixels[frame]);
        if (key.slow)
            munmap(pixels, size);
    }
    return key_finish(&key);
}
