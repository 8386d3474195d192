# What the histograms share. Columns: the start of a bin, which ends where the next starts, and then
# its value in each series or memory level.

array starts[rows + 1]
array values[rows * series]
do for [i = 1:series] {
    stats data using (starts[$0 + 1] = $1, values[$0 * series + i] = column(i + 1)) nooutput
}
starts[rows + 1] = high
value_of(bin, i) = values[(bin - 1) * series + i]

# An outline has two corners for each bin, and one on the ground at each end.
# A bin that holds one whole number is centred on it.
shift = width == 1 ? 0.5 : 0
array corners[2 * rows + 2]
do for [k = 1:|corners|] {
    corners[k] = starts[(k + 1) / 2] - shift
}
bin_at(corner) = corner == |corners| ? 0 : int(corner) / 2

x_axis = "if (logarithmic_bins) { eval log_tics('x', low, high, x_room); } else { \
    set xrange [low - shift:high - shift]; set xtics max(1, x_step(high - low, strlen(sprintf('%.0f', high)))); }"
linear_y_axis = "y_step = step(greatest, min(6, y_room)); y_step = normalised ? y_step : max(y_step, 1); \
    set yrange [0:1.04 * greatest]; set ytics y_step; left = left_for(max(strlen(sprintf('%.0f', greatest)), strlen(sprintf('%g', y_step))))"
