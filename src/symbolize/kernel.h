// Finds the recorded kernel's kallsyms, vmlinux and modules.
#pragma once

#include "symbolize/origin.h"

void kernel_destroy(struct kernel *kernel);

// For the kernel itself, a module, or kernel code in no mapping. `core` is the recording's
// IMAGE_KERNEL, or NULL if it has none.
void origin_of_kernel_image(struct sources *sources, const struct image *core,
                            const struct image *image, struct origin *origin);

// Sentences that say why --kallsyms or --vmlinux is of no use for the recording.
const GPtrArray *kernel_unused_files(struct sources *sources, const struct image *core);
