# Columns: a site's rank, and then its percentage of the cost in each series.

if (series == 1) {
    shade(i) = 2 / 3.0
}
eval frame
plot for [i = 1:series] data using (0):(bar_top($1, i)):(0):(column(i + 1)):(bar_top($1, i)):(bar_top($1, i + 1)) \
     with boxxyerror fillstyle solid noborder linecolor palette fraction shade(i)
