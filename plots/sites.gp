# Columns: a site's rank, and then its percentage of the cost in each recording.

set xrange [0:*]
set yrange [|sites| + 0.6:0.4]
unset ylabel
do for [i = 1:|sites|] {
    set label sites[i] at graph 0, first i right offset -1,0 font ',10'
}
unset ytics
set lmargin at screen 0.04 + 0.0105 * longest
unset grid
set grid xtics linetype 1 linecolor rgb '#e4e4e4'

thickness = 0.8 / |labels|
top(i) = $1 - 0.4 + (i - 1) * thickness
plot for [i = 1:|labels|] data using (0):1:(0):(column(i + 1)):(top(i)):(top(i + 1)) \
     with boxxyerror fillstyle solid noborder linecolor rgb colour(i) title (|labels| > 1 ? labels[i] : '')
