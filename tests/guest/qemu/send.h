// How files leave the guest. A serial port would take several seconds for each megabyte.
#pragma once

// CPUID with this leaf writes the RCX bytes at RBX to QEMU's standard output, and sets EAX to 1.
#define SEND_LEAF 0x4d454d4c
#define SEND_MAX_SIZE 65536
