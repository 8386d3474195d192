# Columns: the start of a bin, and then its samples from each memory level.
# The axis is linear, since a stack on a logarithmic one misleads.

stats data using (sum [i = 1:|labels|] column(i + 1)) nooutput
set xrange [low:high]
set yrange [0:*]
if (STATS_max == 0) {
    set yrange [1:10] # All samples lie beyond the axis.
}

# Each level is drawn over those after it, from the ground up.
plot for [i = |labels|:1:-1] data using ($1 + width / 2):(sum [k = 1:i] column(k + 1)):(width) \
     with boxes fillstyle solid noborder linecolor rgb colour(levels[i]) title labels[i]
