#include "record/side_jobs.h"

// Jobs are created from the bottom up, so the timed loads build on the rewritten events. All other
// hooks run from the top down: coverage must count samples before thinning drops any, and the
// symbols need the callers that the allocation log leaves.
#define SIDE_JOBS(JOB)                                                                             \
    JOB(counters_job)                                                                              \
    JOB(load_timer_job)                                                                            \
    JOB(page_watch_job)                                                                            \
    JOB(moved_mappings_job)                                                                        \
    JOB(coverage_job)                                                                              \
    JOB(thinning_job)                                                                              \
    JOB(rewriting_job)                                                                             \
    JOB(region_log_job)                                                                            \
    JOB(alloc_log_job)                                                                             \
    JOB(symbol_capture_job)

#define DECLARE(name) extern const struct side_job name;
#define ADDRESS(name) &(name),
SIDE_JOBS(DECLARE)
static const struct side_job *const table[] = {SIDE_JOBS(ADDRESS)};

struct side_jobs {
    void *selves[G_N_ELEMENTS(table)]; // NULL for a job that is not running.
};

// Runs the next statement with the index `i` of each running job that has the hook.
#define FOR_EACH_JOB(jobs, hook)                                                                   \
    for (size_t i = 0; i < G_N_ELEMENTS(table); i++)                                               \
        if ((jobs)->selves[i] && table[i]->hook)

struct side_jobs *side_jobs_create_early(struct job_context *context, GError **error)
{
    struct side_jobs *jobs = g_new0(struct side_jobs, 1);
    GError *failure = NULL;
    for (size_t i = G_N_ELEMENTS(table); !failure && i-- > 0;) {
        if (table[i]->create_early)
            jobs->selves[i] = table[i]->create_early(context, &failure);
    }
    if (!failure)
        return jobs;
    g_propagate_error(error, failure);
    side_jobs_destroy(jobs);
    return NULL;
}

void side_jobs_create(struct side_jobs *jobs, struct job_context *context)
{
    for (size_t i = G_N_ELEMENTS(table); i-- > 0;) {
        if (table[i]->create)
            jobs->selves[i] = table[i]->create(context);
    }
}

void side_jobs_destroy(struct side_jobs *jobs)
{
    FOR_EACH_JOB (jobs, destroy)
        table[i]->destroy(jobs->selves[i]);
    g_free(jobs);
}

char **side_jobs_offer(const struct side_jobs *jobs, pid_t holder, char **environment)
{
    FOR_EACH_JOB (jobs, offer)
        environment = table[i]->offer(jobs->selves[i], holder, environment);
    return environment;
}

void side_jobs_see_moment(const struct side_jobs *jobs, enum moment moment)
{
    FOR_EACH_JOB (jobs, see_moment)
        table[i]->see_moment(jobs->selves[i], moment);
}

uint64_t side_jobs_round_length(const struct side_jobs *jobs, uint64_t longest)
{
    FOR_EACH_JOB (jobs, round_length)
        longest = MIN(longest, table[i]->round_length(jobs->selves[i]));
    return longest;
}

void side_jobs_begin_round(const struct side_jobs *jobs, const struct round *round)
{
    FOR_EACH_JOB (jobs, begin_round)
        table[i]->begin_round(jobs->selves[i], round);
}

void side_jobs_see_sideband(const struct side_jobs *jobs, struct sideband *record)
{
    if (record->kind == SIDEBAND_MAP) {
        FOR_EACH_JOB (jobs, complete_mapping)
            table[i]->complete_mapping(jobs->selves[i], record);
    }
    FOR_EACH_JOB (jobs, see_sideband)
        table[i]->see_sideband(jobs->selves[i], record);
}

const uint8_t *side_jobs_filter_sample(const struct side_jobs *jobs, const uint8_t *sample)
{
    FOR_EACH_JOB (jobs, filter_sample)
        sample = sample ? table[i]->filter_sample(jobs->selves[i], sample) : NULL;
    return sample;
}

void side_jobs_see_sample(const struct side_jobs *jobs, const uint8_t *sample)
{
    FOR_EACH_JOB (jobs, see_sample)
        table[i]->see_sample(jobs->selves[i], sample);
}

void side_jobs_finish(const struct side_jobs *jobs)
{
    FOR_EACH_JOB (jobs, finish)
        table[i]->finish(jobs->selves[i]);
}
