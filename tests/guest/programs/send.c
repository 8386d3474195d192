// Copies its standard input out of the guest, to the standard output of QEMU.
#include "../qemu/send.h"

#include <unistd.h>

int main(void)
{
    static char bytes[SEND_MAX_SIZE];
    ssize_t size;
    while ((size = read(STDIN_FILENO, bytes, sizeof bytes)) > 0) {
        unsigned leaf_then_sent = SEND_LEAF;
        char *start = bytes;
        __asm__ volatile("cpuid" : "+a"(leaf_then_sent), "+b"(start), "+c"(size)::"rdx", "memory");
        if (leaf_then_sent != 1)
            return 1;
    }
    return size < 0;
}
