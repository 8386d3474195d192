// Adds up one member of many large structs, and so uses 8 bytes of each cache line that it loads.
// The fix is to keep that member in an array of its own.
// Cause: wasted_lines
#include "key.h"

enum {
    STEPS = 160 << 20
};

struct employee {
    uint64_t salary;
    char name[56], address[128];
};

KEY_MEASURED uint64_t payroll(const struct employee *staff, size_t count)
{
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += staff[i].salary;
    return total;
}

KEY_MEASURED uint64_t payroll_from_array(const uint64_t *salaries, size_t count)
{
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += salaries[i];
    return total;
}

int main(int argc, char **argv)
{
    struct key key = key_parse(argc, argv);
    const size_t count = key.cached ? 256 : 2 << 20;
    struct employee *staff = key_allocate(count * sizeof *staff);
    uint64_t *salaries = key_allocate(count * sizeof *salaries);
    for (size_t i = 0; i < count; i++)
        staff[i].salary = salaries[i] = key_random(&key, 100000);
    key_start(&key);
    for (size_t done = 0; done < STEPS; done += count)
        key_keep(key.fixed ? payroll_from_array(salaries, count) : payroll(staff, count));
    return key_finish(&key);
}
