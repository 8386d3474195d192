// Guesses which branches of a burst the CPU would mispredict. It learns from burst to burst.
#pragma once

#include "record/latency/dataflow.h"

struct branch_predictor;

// It is freed with g_free().
struct branch_predictor *branch_predictor_create(void);

// Sets `is_mispredicted` in the nodes.
void branch_predictor_run(struct branch_predictor *predictor, struct dataflow *flow);
