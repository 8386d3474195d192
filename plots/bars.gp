# What the figures of rows share. A row's name stands above its bars, so that it need not be cut.
# The y axis is in points from the top.

left = edge + 2
right = edge + 2
first_name(row) = row == 1 ? 1 : last_name[row - 1] + 1
row_shift(row) = (row - 1) * (series * bar + row_gap)
bar_top(row, i) = row_shift(row) + last_name[int(row)] * line + (i - 1) * bar
do for [row = 1:rows] {
    do for [k = first_name(row):last_name[row]] {
        set label escaped(names[k]) at graph 0, first row_shift(row) + (k - 0.5) * line
    }
    set label notes[row] at graph 1, first row_shift(row) + (first_name(row) - 0.5) * line right textcolor rgb '#404040'
}

# The last number of the axis must not reach past the page.
top = (high > 0 ? 1.0 * high : 1) / divisor
tic = x_step(top, 4)
axis_end = max(1.01 * top, floor(1.01 * top / tic) * tic * (1 + 1.4 * font_size / page_width))
set xrange [0:axis_end]
set xtics tic
set yrange [plot_height:0]
set border 1
unset ytics
unset grid
