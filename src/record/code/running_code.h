// Gives a back end the machine code of the recorded processes, while they run.
#pragma once

#include "memlens/backend.h"
#include "record/code/code_capture.h"
#include "record/code/code_map.h"

struct running_code;

// The arguments outlive it.
struct running_code *running_code_create(struct code_map *map, struct code_capture *capture);
void running_code_destroy(struct running_code *code);

// It knows only user code, and no source lines. An instruction is valid until the next round, or
// in code that has no file, until the next sample.
const struct code_source *running_code_source(const struct running_code *code);

// Call it after each change of the map, and before the next sample.
void running_code_begin_round(struct running_code *code);
