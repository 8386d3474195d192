// Numbers as people and sysfs write them. Failures are ERROR_USAGE.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#define NS_PER_SECOND UINT64_C(1000000000)
#define NS_PER_MS UINT64_C(1000000)

struct range {
    uint64_t first, last;
};

// Creates the array where *ranges is NULL.
void ranges_add(GArray **ranges, struct range range);
// Adds a list such as "0-3,8", of numbers up to `max`.
bool ranges_parse(GArray **ranges, const char *text, uint64_t max, GError **error);
bool ranges_hold(const GArray *ranges, uint64_t value);

// Appends `lead` and the list, as ranges_parse() takes it. For NULL it appends nothing.
void ranges_describe(GString *out, const char *lead, const GArray *ranges);

// How many of the numbers under `end` are in any of the ranges. NULL holds none.
uint64_t ranges_cover(const GArray *ranges, uint64_t end);

// A file may have any time, so one that does not fit is clamped.
static inline int64_t time_in_ns(struct timespec time)
{
    const int64_t second = NS_PER_SECOND, most = INT64_MAX / second - 1;
    return CLAMP((int64_t)time.tv_sec, -most, most) * second + time.tv_nsec;
}

// The time of CLOCK_MONOTONIC.
static inline uint64_t now_in_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * NS_PER_SECOND + (uint64_t)time.tv_nsec;
}

// Seconds, unless it ends in ms, s, m or h.
bool duration_parse(const char *text, uint64_t *ns, GError **error);

// Bytes, unless it ends in K, M or G, which are powers of 1024.
bool size_parse(const char *text, uint64_t *bytes, GError **error);
