# Columns: the start of an interval in seconds, the low and the high end of a bin, and its samples.

stats data using 2:3 name 'BINS' nooutput
stats data using 4 nooutput
left = left_for(4)
right = edge + line + (0.64 * min(strlen(sprintf('%.0f', max(STATS_max, 10))), 4) + 1.2) * font_size + 12
set xrange [low:high]
set xtics x_step(high - low, strlen(sprintf('%.10g', high)) + 1)
first = latency_low > 0 ? latency_low : BINS_min_x
eval log_tics('y', first, max(latency_high > 0 ? latency_high : BINS_max_y, 2 * first), y_room)
eval log_tics('cb', 1, max(STATS_max, 10), y_room)
set cbtics offset -0.6, 0
set palette defined (0 '#fbd87f', 1 '#f5933c', 2 '#c22b1f', 3 '#33082a')
set colorbox user origin screen X(page_width - right + 7), screen Y(plot_top(1) + plot_height) \
    size screen X(6), screen 1.0 * plot_height / height noborder
set label count_label at screen X(page_width - edge - line / 2), screen Y(plot_top(1) + plot_height / 2.0) center rotate by 90
unset grid
eval frame

# A cell's border, in its own colour, closes the seams that a viewer would show between cells.
plot data using 1:2:1:(min($1 + width, high)):2:3:4 with boxxyerror fillstyle solid linewidth 0.3 linecolor palette
