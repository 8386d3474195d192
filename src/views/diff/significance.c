// Student's distribution is Wallace's approximation, which maps t to a normal z. From 3 degrees of
// freedom on, its critical value is within 2% of the true one. Below that it is too large.
//
// The sequential test is a likelihood ratio: that of the t statistic if the true effect is drawn
// from a normal distribution, against no effect. With no effect it is a martingale of mean 1, so by
// Ville's inequality it ever exceeds 1 / ALPHA with a chance of at most ALPHA. Its inverse serves
// as the p-value.
#include "views/diff/significance.h"

#include <glib.h>
#include <math.h>

#define Z_CRITICAL 1.959964
#define FREEDOM_MAX 1e6 // As good as infinite.

// The prior's share of the information. It expects effects of about twice the noise of one run.
static double prior_share(struct t_test test)
{
    return 1 / (4 * test.looks + 1);
}

static double wallace_factor(double freedom)
{
    return (8 * freedom + 1) / (8 * freedom + 3);
}

double t_test_p(struct t_test test, double t)
{
    if (!(t > 0))
        return 1;
    const double freedom = fmin(test.freedom, FREEDOM_MAX), x = fmin(t * t / freedom, DBL_MAX);
    if (test.looks == 0)
        return erfc(wallace_factor(freedom) * sqrt(freedom * log1p(x)) / G_SQRT2);
    const double prior = prior_share(test);
    return fmin(exp((freedom + 1) / 2 * (log1p(prior * x) - log1p(x))) / sqrt(prior), 1);
}

double t_test_critical(struct t_test test)
{
    const double freedom = fmin(test.freedom, FREEDOM_MAX);
    if (test.looks == 0)
        return sqrt(freedom * expm1(pow(Z_CRITICAL / wallace_factor(freedom), 2) / freedom));
    const double prior = prior_share(test), ratio = pow(ALPHA * sqrt(prior), -2 / (freedom + 1));
    return ratio * prior < 1 ? sqrt(freedom * (ratio - 1) / (1 - ratio * prior)) : INFINITY;
}
