// Replays each burst on the CPU model, and adds up for each sampled instruction why it waits, and
// how much of its time would go if it did not.
#pragma once

#include "record/latency/bpf/protocol.h"
#include "record/latency/calibration.h"

struct replayer;

struct replayer *replayer_create(uint32_t miss_threshold, struct machine_speed speed);
void replayer_destroy(struct replayer *replayer);

// Show it every sample of the timer, so that it knows which instructions take time.
void replayer_see_tick(struct replayer *replayer, const struct raw_sample *tick);

// `tick` is the sample at which the burst began, and `steps` is the table of code.
void replayer_add_burst(struct replayer *replayer, const struct raw_sample *tick,
                        const struct burst *burst, const struct step *steps);

// The content of ATTACHMENT_REPLAYS.
GBytes *replayer_finish(const struct replayer *replayer);
