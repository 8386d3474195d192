// Runs the side jobs. Each function calls the hook of the same name in jobs/side_job.h, for every
// job that has it.
#pragma once

#include "record/jobs/side_job.h"

struct side_jobs;

struct side_jobs *side_jobs_create_early(struct job_context *context, GError **error);
void side_jobs_create(struct side_jobs *jobs, struct job_context *context);
void side_jobs_destroy(struct side_jobs *jobs);

char **side_jobs_offer(const struct side_jobs *jobs, pid_t holder, char **environment);
void side_jobs_see_moment(const struct side_jobs *jobs, enum moment moment);
uint64_t side_jobs_round_length(const struct side_jobs *jobs, uint64_t longest);
void side_jobs_begin_round(const struct side_jobs *jobs, const struct round *round);
// A mapping is completed first.
void side_jobs_see_sideband(const struct side_jobs *jobs, struct sideband *record);
const uint8_t *side_jobs_filter_sample(const struct side_jobs *jobs, const uint8_t *sample);
void side_jobs_see_sample(const struct side_jobs *jobs, const uint8_t *sample);
void side_jobs_finish(const struct side_jobs *jobs);
