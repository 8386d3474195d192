// Prints the seconds that a million pairs take: of marks, and of switching a perf event on and off.
#include <linux/perf_event.h>
#include <memlens/region.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <time.h>

enum {
    BATCHES = 41,
    PAIRS = 10000
};

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(void)
{
    struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                   .size = sizeof attr,
                                   .config = PERF_COUNT_SW_CPU_CLOCK,
                                   .sample_period = 250000,
                                   .disabled = 1,
                                   .exclude_kernel = 1};
    const int event = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
    double times[2][BATCHES];
    for (int batch = 0; event >= 0 && batch < BATCHES; batch++) {
        const double start = now();
        for (int i = 0; i < PAIRS; i++) {
            memlens_region_begin("request");
            memlens_region_end();
        }
        const double middle = now();
        for (int i = 0; i < PAIRS; i++) {
            ioctl(event, PERF_EVENT_IOC_ENABLE, 0);
            ioctl(event, PERF_EVENT_IOC_DISABLE, 0);
        }
        times[0][batch] = middle - start;
        times[1][batch] = now() - middle;
        usleep(30000);
    }
    for (int i = 0; event >= 0 && i < 2; i++) {
        qsort(times[i], BATCHES, sizeof(double), ascending);
        printf("%f\n", times[i][BATCHES / 2] * 1e6 / PAIRS);
    }
    return event < 0;
}
