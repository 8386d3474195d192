# Columns: a value, and then the percentage of each recording's values that are no greater.

if (logarithmic) {
    # By default it starts at the power of ten below the least value.
    stats data using ((sum [i = 1:|labels|] column(i + 1)) > 0 ? $1 : high) nooutput
    first = low > 0 ? low : STATS_min > 10 ? 10**floor(log10(STATS_min - 1)) : 1
    set logscale x
    set xrange [first:(high > 10 ? high : 10)]
} else {
    set xrange [low:high]
}
set yrange [0:101]
set ytics (0, 25, '50 (p50)' 50, 75, '90 (p90)' 90, '99 (p99)' 99)
set grid xtics

plot for [i = 1:|labels|] data using 1:(column(i + 1)) \
     with steps linewidth 2 dashtype dashes(i) linecolor rgb colour(i) title (|labels| > 1 ? labels[i] : '')
