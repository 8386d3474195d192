// What identifies the code on this machine, for a recording to keep or to be matched with.
#pragma once

#include "perfdata/sideband.h"

// Reads the build id of the ELF file at `path`. False if it is no such file, or has none.
bool build_id_of_file(const char *path, struct build_id *id);

// Opens the debug file of the binary that `fd` is open on, which a process with another `root`
// knows as `path`. Returns -1 if there is none, or if we have the same file at the same path.
int debug_file_open_in_root(int fd, const char *root, const char *path);

// Reads a build id from bare notes, as sysfs has them for the kernel and its modules.
bool build_id_of_note_file(const char *path, struct build_id *id);

// A copy of this process's vDSO, or NULL.
GBytes *vdso_copy_own(void);
