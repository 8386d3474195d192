least = 1e300
greatest = 0
do for [k = 1:|values|] {
    least = values[k] > 0 ? min(least, values[k]) : least
    greatest = max(greatest, values[k])
}
if (greatest == 0) {
    least = greatest = 1 # All samples lie beyond the axis.
}
if (logarithmic) {
    # The axis spans a power of ten at least, and names no fraction of a sample.
    ground = max(min(0.55 * least, greatest / 10.0), normalised ? 0 : 0.55 * min(least, 1))
    left = left_for(max(ground < 0.1 ? 2 - ceil(log10(ground)) : 3, greatest < 900 ? 3 : 4))
    eval log_tics('y', ground, max(1.2 * greatest, 10.1 * ground), y_room)
} else {
    ground = 0
    eval linear_y_axis
}
eval x_axis
outline(corner, i) = bin_at(corner) ? max(value_of(bin_at(corner), i), ground) : ground

# Of two series, the first is a light area and the second a dark line.
if (series == 2) {
    swatch_height(i) = i == 1 ? 0.8 * font_size : 1.3
} else {
    shade(i) = 0
}
eval frame
if (panels > 1) {
    set multiplot
}
do for [i = 1:panels] {
    set tmargin at screen Y(plot_top(i))
    set bmargin at screen Y(plot_top(i) + panel_height)
    plot corners using 2:(outline($1, i)) with filledcurves closed fillstyle solid noborder linecolor palette fraction 0, \
         corners using 2:(outline($1, i)) with lines linewidth 0.5 linecolor rgb '#3c82b4', \
         corners using 2:(series == 2 ? outline($1, 2) : ground) with lines linewidth (series == 2 ? 1.2 : 0.1) linecolor palette fraction 1
    unset label
    unset object
}
unset multiplot
