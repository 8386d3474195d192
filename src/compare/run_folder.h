// The folder in which `memlens compare` keeps its recordings. Its list, compare.json, says how the
// runs were made and how long each took. docs/format.md describes it.
#pragma once

#include "memlens/cleanup.h"
#include "views/diff/experiment.h"

#include <stdint.h>

#define RUNS_MAX 1000 // Of each side.

struct run_side {
    char *name; // The command, or the kernel's release. NULL for a kernel that is still to come.
    char *build_id;  // Of the kernel. NULL for a command.
    GArray *elapsed; // Of uint64_t: the ns of each run.
};

struct run_folder {
    char *path;
    bool is_temporary;
    bool sequential; // As in struct design.
    struct run_side sides[SIDES];
    // These two are NULL unless it compares kernels.
    char *benchmark; // The command that runs on both.
    char *last_boot; // The id of the boot that made the last run.
};

// Whether `path` is such a folder.
bool run_folder_exists(const char *path);

// Makes the folder, and an empty list in memory. With no `path` it is temporary: it is removed with
// all its files when it is destroyed.
struct run_folder *run_folder_create(const char *path, GError **error);
struct run_folder *run_folder_read(const char *path, GError **error);
void run_folder_destroy(struct run_folder *folder);
DEFINE_CLEANUP(run_folder)

// Writes the list. A recording counts as a run only once it is listed.
bool run_folder_write(const struct run_folder *folder, GError **error);

struct design run_folder_design(const struct run_folder *folder);

// The path of a run's recording. Runs count from 0. The caller frees it.
char *run_folder_recording(const struct run_folder *folder, enum side side, size_t run);
