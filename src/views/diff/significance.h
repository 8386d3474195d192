// Two-sided tests of a t statistic: the difference of two means, over its standard error.
#pragma once

#define ALPHA 0.05 // The rate of false alarms.

struct t_test {
    double freedom; // The degrees of freedom. They may be infinite, and need not be whole.
    // 0 for Student's test. Otherwise the number of runs on a side so far, for a test that keeps
    // its rate of false alarms however often it is repeated as runs are added.
    double looks;
};

double t_test_p(struct t_test test, double t);

// The t whose p is ALPHA. It is infinite where there are too few runs for any t to do.
double t_test_critical(struct t_test test);
