# Columns: a row's rank, and then for each side its value and the two ends of its 95% interval.
# The ends are nan where there are too few runs or samples for an interval. A dashed line then runs
# along the whole axis, so that the bar does not look exact.

# Both bars are light enough for a black whisker.
set palette defined (0 '#b4d7f0', 1 '#cc6a10')
eval frame
value_in(i, part) = column(3 * i - 1 + part) / divisor
unbounded(i) = strcol(3 * i) eq 'nan'
plot for [i = 1:2] data using (0):(bar_top($1, i)):(0):(value_in(i, 0)):(bar_top($1, i)):(bar_top($1, i + 1)) \
         with boxxyerror fillstyle solid noborder linecolor palette fraction shade(i), \
     for [i = 1:2] data using (value_in(i, 1)):(bar_top($1, i + 0.5)):(value_in(i, 2) - value_in(i, 1)):(0) \
         with vectors nohead linewidth 0.6 linecolor rgb 'black', \
     for [i = 1:2] for [end = 1:2] data using (value_in(i, end)):(bar_top($1, i + 0.2)):(0):(0.6 * bar) \
         with vectors nohead linewidth 0.6 linecolor rgb 'black', \
     for [i = 1:2] data using (0):(bar_top($1, i + 0.5)):(unbounded(i) ? axis_end : NaN):(0) \
         with vectors nohead dashtype (14, 12) linewidth 0.6 linecolor rgb 'black'
