// Fills in a packet's header field by field, and then reads it as one word for the checksum. The
// CPU cannot forward several narrow stores to one wide load, so the load waits until they reach the
// cache. The fix is to build the word in a register, and store it whole.
// Cause: store_forwarding
#include "key.h"

union header {
    struct {
        uint16_t port, length;
        uint32_t sequence;
    };
    uint64_t word;
};

KEY_MEASURED void fill_by_fields(union header *header, uint16_t length, uint32_t sequence)
{
    header->port = 80;
    header->length = length;
    header->sequence = sequence;
}

KEY_MEASURED void fill_at_once(union header *header, uint16_t length, uint32_t sequence)
{
    header->word = 80 | (uint64_t)length << 16 | (uint64_t)sequence << 32;
}

int main(int argc, char **argv)
{
    struct key key = key_parse(argc, argv);
    union header *header = key_allocate(sizeof *header);
    uint64_t checksum = 0;
    key_start(&key);
    for (uint32_t sequence = 0; sequence < 150000000; sequence++) {
        (key.slow ? fill_by_fields : fill_at_once)(header, sequence % 1024, sequence);
        checksum += header->word;
    }
    key_keep(checksum);
    return key_finish(&key);
}
