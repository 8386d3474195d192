#include "arch/amd/ibs.h"
#include "arch/generic.h"
#include "arch/intel/pebs.h"
#include "arch/timer/timer.h"

const struct backend *const backends[] = {
    &ibs_backend, &pebs_backend, &timer_backend, &generic_backend, NULL,
};

const struct backend *backend_named(const char *name)
{
    const struct backend *const *backend = backends;
    while (*backend && !g_str_equal((*backend)->name, name))
        backend++;
    return *backend;
}
