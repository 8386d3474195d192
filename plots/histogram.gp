# Columns: the start of a bin, and then its value in each recording.

stats data using (sum [i = 1:|labels|] column(i + 1)) nooutput
set xrange [low:high]
if (logarithmic) {
    set logscale y
    set yrange [least / 2:*]
    set format y (normalised ? '%g' : '%.0s%c')
} else {
    set yrange [0:*]
}
if (STATS_max == 0) {
    set yrange [1:10] # All samples lie beyond the axis.
}

# marks[] holds each recording's p50, p90 and p99, or -1.
array percentiles[3] = ['p50', 'p90', 'p99']
do for [i = 1:|labels|] {
    do for [k = 1:3] {
        x = marks[3 * (i - 1) + k]
        y = 0.97 - 0.05 * (k - 1) - 0.16 * (i - 1)
        mark = sprintf('%s %d', percentiles[k], x).(|labels| > 1 ? ' ('.labels[i][1:12].')' : '')
        if (x >= low && x <= high && y > 0) {
            set arrow from x, graph 0 to x, graph 1 nohead front dashtype 3 linecolor rgb (|labels| > 1 ? colour(i) : 0)
            if (x < low + 0.75 * (high - low)) {
                set label mark at x, graph y left offset 0.4,0 front font ',9' boxed
            } else {
                set label mark at x, graph y right offset -0.4,0 front font ',9' boxed
            }
        }
    }
}
set style textbox opaque noborder margins 0.5,0.5

floor = logarithmic ? least / 4 : 0
if (|labels| == 1) {
    plot data using ($1 + width / 2):($2 > 0 ? $2 : NaN):(width) with boxes fillstyle solid noborder linecolor rgb colour(6) notitle, \
         data using ($1 + width / 2):($2 > 0 ? $2 : floor) with histeps linecolor rgb colour(1) notitle
} else {
    plot for [i = 1:|labels|] data using ($1 + width / 2):(column(i + 1) > 0 ? column(i + 1) : floor) \
         with histeps linewidth 2 dashtype dashes(i) linecolor rgb colour(i) title labels[i]
}
