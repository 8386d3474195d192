// Tests whether any of 48 filters matches a document, by scanning an index of 384 MB once for each
// filter. The scan does so little with each byte that memory cannot keep up. The fix is to try all
// filters on one small block of the index before going on to the next.
// Cause: bandwidth
#include "key.h"

enum {
    FILTERS = 48,
    INDEX_BYTES = 384 << 20,
    BLOCK_BYTES = 16 << 10
};

typedef uint64_t bits __attribute__((vector_size(16)));

// Each bit says whether the document has one tag.
struct document {
    bits tags[4];
};

KEY_MEASURED bool any_match(const struct document *documents, size_t count, bits filter)
{
    bits found = {0, 0};
    for (size_t i = 0; i < count; i++) {
        const bits *tags = documents[i].tags;
        found |= (tags[0] | tags[1]) & (tags[2] | tags[3]) & filter;
    }
    return (found[0] | found[1]) != 0;
}

int main(int argc, char **argv)
{
    struct key key = key_parse(argc, argv);
    const struct document *index = key_allocate(key.cached ? BLOCK_BYTES : INDEX_BYTES);
    const size_t total = INDEX_BYTES / sizeof *index;
    const size_t block = key.slow ? total : BLOCK_BYTES / sizeof *index;
    key_start(&key);
    for (size_t first = 0; first < total; first += block) {
        for (uint64_t filter = 1; filter <= FILTERS; filter++)
            key_keep(any_match(key.cached ? index : index + first, block, (bits){filter, ~filter}));
    }
    return key_finish(&key);
}
