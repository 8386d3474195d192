# Columns: a value, and then the percentage of each recording's values that are no greater.

if (logarithmic) {
    set logscale x
    set xrange [(low > 1 ? low : 1):(high > 10 ? high : 10)]
} else {
    set xrange [low:high]
}
set yrange [0:101]
set ytics (0, 25, '50 (p50)' 50, 75, '90 (p90)' 90, '99 (p99)' 99)
set grid xtics

plot for [i = 1:|labels|] data using 1:(column(i + 1)) \
     with steps linewidth 2 dashtype dashes(i) linecolor rgb colour(i) title (|labels| > 1 ? labels[i] : '')
