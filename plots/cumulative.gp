# Columns: a value, and then the percentage of each series' values that are no greater.

left = left_for(3)
if (logarithmic) {
    # By default it starts a little below the least value.
    stats data using ((sum [i = 1:series] column(i + 1)) > 0 ? $1 : high) nooutput
    first = low > 0 ? low : max(1, 0.8 * STATS_min)
    eval log_tics('x', first, max(high, 2 * first), x_room)
} else {
    set xrange [low:high]
    set xtics max(1, x_step(high - low, strlen(sprintf('%.0f', high))))
}
set yrange [0:101]
set ytics 25
set grid xtics

# A lighter line is thicker, so that it still shows beneath a darker one.
if (series == 1) {
    shade(i) = 2 / 3.0
}
swatch_height(i) = 2.6 - 1.6 * shade(i)
eval frame

# Steps would look serrated, since they are narrower than the line is thick.
plot for [i = 1:series] data using 1:(column(i + 1)) \
     with lines linewidth swatch_height(i) linecolor palette fraction shade(i)
