# The axis of counts is linear, since a stack on a logarithmic one misleads.

stacked(bin, i) = bin ? sum [k = 1:i] value_of(bin, k) : 0
greatest = 1
do for [bin = 1:rows] {
    greatest = max(greatest, stacked(bin, series))
}
eval linear_y_axis
eval x_axis

# The farther a level, the darker.
set palette defined (0 '#f6e27a', 1 '#7ac87a', 2 '#26908c', 3 '#3b528b', 4 '#2a0636')
shade(i) = shades[i]
eval frame

# Each level is drawn over those after it, from the ground up.
plot for [i = series:1:-1] corners using 2:(stacked(bin_at($1), i)) \
         with filledcurves closed fillstyle solid noborder linecolor palette fraction shade(i), \
     corners using 2:(stacked(bin_at($1), series)) with lines linewidth 0.4 linecolor rgb 'black'
