// Sorts and searches the table, and draws the figures and the chosen row. All that it shows comes
// from the page's JSON, and enters the document as text.
'use strict';

/**
 * @typedef {{values: number[], beyond: number, caption: string}} Series
 * @typedef {{title: string, axis: string, width: number, series: Series[]}} Figure
 * @typedef {{place: string, first: number, line: number, lines: string[]}} Frame
 * @typedef {{title: string, text: string, figures: Figure[], frames: Frame[]}} Detail
 * @typedef {{figures: Figure[], rows: Detail[]}} Data
 */

/** @type {(parent: Element, tag: string, text?: string) => HTMLElement} */
const add = (parent, tag, text = '') => {
    const element = parent.appendChild(document.createElement(tag));
    element.textContent = text;
    return element;
};

/** @type {(parent: Element, tag: string, attributes: Object, text?: string) => Element} */
const draw = (parent, tag, attributes, text = '') => {
    const element = parent.appendChild(document.createElementNS('http://www.w3.org/2000/svg', tag));
    for (const [name, value] of Object.entries(attributes))
        element.setAttribute(name, String(value));
    element.textContent = text;
    return element;
};

/** @type {(parent: Element, figure: Figure) => void} */
const drawFigure = (parent, figure) => {
    const [left, right, top, bottom] = [ 48, 410, 24, 170 ];
    const holder = add(parent, 'figure');
    const svg =
        draw(holder, 'svg', {viewBox : '0 0 448 208', role : 'img', 'aria-label' : figure.title});
    const bins = figure.series[0].values.length;
    const peak = Math.max(10, ...figure.series.flatMap(each => [...each.values, each.beyond]));
    const x = (/** @type {number} */ bin) => left + (right - left) * bin / bins;
    const y = (/** @type {number} */ count) =>
        count < 1 ? bottom : bottom - 6 - (bottom - 6 - top) * Math.log(count) / Math.log(peak);

    draw(svg, 'text', {x : left, y : 13, 'font-weight' : 600},
         `${figure.title} (samples, log scale)`);
    for (let count = 1; count <= peak; count *= 10) {
        draw(svg, 'path', {d : `M${left} ${y(count)}H${right}`, class : 'grid'});
        draw(svg, 'text', {x : left - 4, y : y(count) + 4, 'text-anchor' : 'end'},
             count < 1e5 ? String(count) : count.toExponential());
    }
    for (let bin = 0; bin < bins; bin += 2 ** Math.ceil(Math.log2(bins / 8)))
        draw(svg, 'text', {x : x(bin), y : bottom + 14, 'text-anchor' : 'middle'},
             String(bin * figure.width));
    draw(svg, 'text', {x : (left + right) / 2, y : bottom + 30, 'text-anchor' : 'middle'},
         figure.axis);
    if (figure.series.some(each => each.beyond))
        draw(svg, 'text', {x : right + 18, y : bottom + 14, 'text-anchor' : 'middle'}, 'more');
    figure.series.forEach((each, index) => {
        const steps = each.values.map((count, bin) => `V${y(count)}H${x(bin + 1)}`).join('');
        const outliers =
            each.beyond ? `M${right + 12} ${bottom}V${y(each.beyond)}h12V${bottom}` : '';
        draw(svg, 'path',
             {d : `M${left} ${bottom}${steps}V${bottom}${outliers}`, class : `series-${index}`});
    });
    add(holder, 'figcaption', figure.series.map(each => each.caption).join('\n'));
};

/** @type {(parent: Element, figures: Figure[]) => void} */
const drawFigures = (parent, figures) => {
    const holder = add(parent, 'div');
    holder.className = 'figures';
    for (const figure of figures)
        drawFigure(holder, figure);
};

/** @type {(parent: Element, detail: Detail) => void} */
const showDetail = (parent, detail) => {
    parent.replaceChildren();
    add(parent, 'h2', detail.title);
    if (detail.text)
        add(parent, 'p', detail.text);
    drawFigures(parent, detail.figures);
    for (const frame of detail.frames) {
        add(parent, 'p', frame.place);
        const listing = frame.lines.length ? add(parent, 'pre') : null;
        frame.lines.forEach((text, index) => {
            const number = frame.first + index;
            if (listing)
                add(listing, number === frame.line ? 'mark' : 'span',
                    `${String(number).padStart(5)}  ${text}\n`);
        });
    }
};

/** @type {(table: HTMLTableElement, heading: HTMLTableCellElement) => void} */
const sortBy = (table, heading) => {
    const byText = heading.classList.contains('label');
    const order = heading.getAttribute('aria-sort');
    const sign = order === 'descending' || (!order && byText) ? 1 : -1;
    for (const other of table.querySelectorAll('th'))
        other.removeAttribute('aria-sort');
    heading.setAttribute('aria-sort', sign > 0 ? 'ascending' : 'descending');
    const rows = [...table.tBodies[0].rows ].sort((first, second) => {
        const [a, b] = [ first.cells[heading.cellIndex], second.cells[heading.cellIndex] ];
        // A figure that is absent comes last in either order.
        if ((a.dataset.value === undefined) !== (b.dataset.value === undefined))
            return a.dataset.value === undefined ? 1 : -1;
        return sign * (a.dataset.value === undefined
                           ? (a.textContent ??
                              '').localeCompare(b.textContent ?? '', 'en', {numeric : true})
                           : Number(a.dataset.value) - Number(b.dataset.value));
    });
    table.tBodies[0].append(...rows);
};

/** @type {(element: HTMLElement, action: () => void) => void} */
const onChoice = (element, action) => {
    element.tabIndex = 0;
    element.addEventListener('click', action);
    element.addEventListener('keydown', event => event.key === 'Enter' && action());
};

for (const section of document.querySelectorAll('section')) {
    const table = section.querySelector('table');
    const search = section.querySelector('input');
    const chosen = section.querySelector('.chosen');
    const whole = section.querySelector('.whole');
    if (!table || !search || !chosen || !whole)
        continue;
    /** @type {Data} */
    const data = JSON.parse(section.dataset.page ?? '');
    const rows = [...table.tBodies[0].rows ];
    for (const heading of table.querySelectorAll('th'))
        onChoice(heading, () => sortBy(table, heading));
    rows.forEach((row, index) => onChoice(row, () => {
                     for (const other of rows)
                         other.setAttribute('aria-selected', String(other === row));
                     showDetail(chosen, data.rows[index]);
                 }));
    search.addEventListener('input', () => {
        for (const row of rows)
            row.hidden = ![...row.cells].some(
                cell => cell.textContent?.toLowerCase().includes(search.value.toLowerCase()));
    });
    drawFigures(whole, data.figures);
    rows[0]?.click();
}
