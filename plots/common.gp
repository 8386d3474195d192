# What all figures share. The lines above this were written for the one figure.

min(a, b) = a < b ? a : b
max(a, b) = a > b ? a : b

# The page, from the top: the title, the legend, the plot, the x axis and the caption.
line = 1.3 * font_size
head = edge + title_count * line * title_scale + (title_count ? 2 : 0)
legend_height = legend_count ? legend_line[legend_count] * line : 0
caption_height = caption_count ? caption_count * line * caption_scale + 3 : 0
foot = 5 + line + x_label_count * line + caption_height + edge
gap = 6
between_panels = 2 * gap + line
around = head + legend_height + gap + (panels - 1) * between_panels + foot
if (has_bars) {
    bar = (series > 1 ? 0.6 : 0.7) * font_size
    row_gap = 3
    plot_height = names_count * line + rows * (series * bar + row_gap)
} else {
    plot_height = page_height ? page_height - around : (55 + 0.22 * page_width) * max(1, 0.4 * panels)
    plot_height = max(plot_height, max(60, 30 * panels))
}
height = around + plot_height
X(points) = 1.0 * points / page_width
Y(points) = 1 - 1.0 * points / height

# The terminals differ in what they take a point to be.
if (format eq 'svg') {
    set terminal svg size page_width * 4 / 3.0, height * 4 / 3.0 font sprintf('DejaVu Sans,%g', font_size) \
        fontscale 4 / 3.0 linewidth 4 / 3.0 background 'white' noenhanced
}
if (format eq 'png') {
    set terminal pngcairo size page_width * 300 / 72.0, height * 300 / 72.0 font sprintf('DejaVu Sans,%g', font_size) \
        fontscale 300 / 96.0 linewidth 300 / 72.0 noenhanced
}
if (format eq 'pdf') {
    set terminal pdfcairo size (page_width / 72.0)in, (height / 72.0)in font sprintf('DejaVu Sans,%g', font_size) \
        fontscale 0.75 linewidth 2 noenhanced
}
set encoding utf8
set output name.'.'.format
data = name.'.dat'
font(scale) = sprintf(',%g', font_size * scale)

# gnuplot copies '&#x' and ']]>' into an SVG as they are, and either would break it.
replaced(s, old, new) = strstrt(s, old) == 0 ? s : \
    s[1:strstrt(s, old) - 1].new.replaced(s[strstrt(s, old) + strlen(old):*], old, new)
for_format(s) = format eq 'svg' ? replaced(replaced(s, '&#x', '&#x26;#x'), ']]>', ']]&#x3e;') : s

# Newer gnuplots read '\U+0041' in any text as 'A', and do so twice for PDF and PNG. So the texts
# above have "\001" in place of '\U+', whose backslash is escaped here as often as it is read.
letter = '\U+0041'
unicode_prefix = letter[1:1] ne 'A' ? '\U+' : format eq 'svg' ? '\U+005CU+' : '\U+005CU+005CU+'
escaped(s) = replaced(for_format(s), "\001", unicode_prefix)

# Series run from light to dark, so that they differ in greyscale and for the colour-blind.
set palette defined (0 '#9ecae9', 1 '#e08a00', 2 '#0072b2', 3 '#4a1000')
shade(i) = series == 1 ? 0 : (i - 1.0) / (series - 1)
unset colorbox
unset key

do for [i = 1:title_count] {
    set label escaped(title[i]) at screen 0.5, screen Y(edge + (i - 0.5) * line * title_scale) center font font(title_scale)
}
do for [i = 1:caption_count] {
    set label escaped(caption[i]) at screen X(edge), screen Y(height - edge - (caption_count - i + 0.5) * line * caption_scale) \
        font font(caption_scale) textcolor rgb '#404040'
}

# With panels, each stands below its own entry of the legend.
panel_height = 1.0 * plot_height / panels
panel_shift(i) = panels > 1 ? (i - 1) * (panel_height + between_panels) : 0
plot_top(i) = head + gap + panel_shift(i) + \
    (panels > 1 ? line * (sum [k = 1:legend_count] legend_entry[k] <= i) : legend_height)
legend_y(k) = head + panel_shift(legend_entry[k]) + (legend_line[k] - 0.5) * line
starts_entry(k) = k == 1 ? 1 : legend_entry[k] != legend_entry[k - 1]
set tmargin at screen Y(plot_top(1))
set bmargin at screen Y(plot_top(1) + panel_height)

# Each figure sets `left`, `right` and swatch_height(), and then evaluates this.
frame = "set lmargin at screen X(left); set rmargin at screen X(page_width - right); \
do for [i = 1:x_label_count] { \
    set label escaped(x_label[i]) at screen X((left + page_width - right) / 2.0), screen Y(height - foot + 5 + (i + 0.5) * line) center; \
}; \
do for [i = 1:y_label_count] { \
    set label escaped(y_label[i]) at screen X(edge + (i - 0.5) * line), screen Y((plot_top(1) + height - foot) / 2.0) center rotate by 90; \
}; \
do for [k = 1:legend_count] { \
    x = edge + legend_left[k]; half = swatch_height(legend_entry[k]) / 2.0; \
    set label escaped(legend[k]) at screen X(x + swatch), screen Y(legend_y(k)); \
    if (starts_entry(k)) { \
        set object rectangle from screen X(x), Y(legend_y(k) - half) to screen X(x + swatch - 4), Y(legend_y(k) + half) \
            noclip fillstyle solid noborder fillcolor palette fraction shade(legend_entry[k]); \
    }; \
}"
swatch_height(i) = 0.8 * font_size
left_for(digits) = edge + y_label_count * line + (0.64 * digits + 1.3) * font_size
right = edge + 0.32 * font_size * strlen(sprintf('%.0f', high))

# The step of 1, 2 or 5 times a power of ten that cuts a span into at most `most` parts.
power(x) = 10.0**floor(log10(x))
round_up(x) = power(x) * (x <= power(x) ? 1 : x <= 2 * power(x) ? 2 : x <= 5 * power(x) ? 5 : 10)
step(span, most) = round_up(1.0 * span / max(most, 2))
x_step(span, digits) = step(span, min(10, (page_width - left - right) / (font_size * (0.64 * digits + 1.5))))

# Labels a logarithmic axis from `first` to `last` at 1, 2 and 5, or at powers of ten if it is long.
log_tics(axis, first, last, room) = sprintf("set logscale %s; set %srange [%g:%g]; set %stics (%s)", axis, axis, first, last, axis, \
    tics_from(9 * floor(log10(first)), 9 * ceil(log10(last)), log10(1.0 * last / first), room))
tics_from(k, last, decades, room) = tic_at(floor(k / 9.0), k - 9 * floor(k / 9.0) + 1, decades, room). \
    (k < last ? ', '.tics_from(k + 1, last, decades, room) : '')
tic_at(e, m, decades, room) = \
    (m == 1 ? e % ceil(decades / room) == 0 : (m == 2 || m == 5) && 3.3 * decades <= room || decades < 1 && m != 7 && m != 9) \
    ? sprintf("'%s' %g", tic_name(m * 10.0**e), m * 10.0**e) : sprintf("'' %g 1", m * 10.0**e)
tic_name(x) = x >= 1e6 ? sprintf('%gM', x / 1e6) : x >= 1e4 ? sprintf('%gk', x / 1e3) : x >= 1e-4 ? sprintf('%g', x) : sprintf('%.0e', x)
x_room = (page_width - 60) / (3.0 * font_size)
y_room = panel_height / (1.5 * font_size)

set border 3 front linewidth 0.6
set tics nomirror out scale 0.6, 0.3
set xtics offset 0, 0.3
set ytics offset 0.4, 0
set format '%.10g'
set grid ytics back linetype 1 linewidth 0.4 linecolor rgb '#dcdcdc'
