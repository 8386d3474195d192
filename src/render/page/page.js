// Sorts and searches the table, and draws the figures and the chosen row. All that it shows comes
// from the page's JSON, and enters the document as text.
'use strict';

/**
 * @typedef {{values: number[], beyond: number, caption: string}} Series
 * @typedef {{title: string, axis: string, width: number, series: Series[]}} Figure
 * @typedef {{place: string, whole: string, warning: string}} Place `place` has its name folded.
 * @typedef {Place & {first: number, line: number, lines: string[]}} Frame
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
        count ? bottom - 14 - (bottom - 14 - top) * Math.log(Math.max(count, 1)) / Math.log(peak)
              : bottom;

    draw(svg, 'text', {x : 0, y : 13, 'font-weight' : 600}, `${figure.title} (samples, log scale)`);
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

// A browser breaks a word that is too long for its line at any letter. This lets a name break
// after a scope, and a long identifier after an underscore, and keeps numbers and "<…>" whole.
const markBreaks = (/** @type {Element} */ element) => {
    const text = element.textContent ?? '';
    if (element.childElementCount || !/\S{12}/.test(text))
        return;
    const parts =
        text.split(/(?<=::|\w\/)(?=\w)/)
            .flatMap(part => /\S{26}/.test(part) ? part.split(/(?<=[^\W_][_(])(?=\D)/) : part);
    element.replaceChildren();
    parts.forEach((part, index) => {
        if (index)
            add(element, 'wbr');
        part.split(/(<…>|[:+]?(?:0x[\da-f]{1,16}|\d{2,16})\)?)/).forEach((piece, at) => {
            if (at % 2)
                add(element, 'span', piece).className = 'unbroken';
            else
                element.append(piece);
        });
    });
};

// Sets apart the indent of a label, or the branches of a tree, so that its further lines keep it.
const hangIndent = (/** @type {Element} */ label) => {
    const [, indent, text] = label.textContent?.match(/^([ >│├└─]+ )(.+)/) ?? [];
    if (!indent)
        return;
    label.replaceChildren();
    label.className = 'indented';
    add(label, 'span', indent);
    add(label, 'div', text);
    const style = label.closest('table')?.style;
    if (indent.length > Number(style?.getPropertyValue('--deepest')))
        style?.setProperty('--deepest', String(indent.length));
};

// Code that mixes tabs with spaces, as libstdc++ does, nests rightly only with tab stops 8 apart.
// The indent that all lines share is dropped, to leave room for the code in a narrow window.
const unindent = (/** @type {string[]} */ lines) => {
    const spaced = lines.map(
        line => line.replace(/([^\t]*)\t/g, (_, text) => text + ' '.repeat(8 - text.length % 8)));
    const shared = Math.min(...spaced.map(line => line.search(/\S/)).filter(at => at >= 0));
    return spaced.map(line => line.slice(shared));
};

/** @type {(parent: Element, frame: Frame) => void} */
const showFrame = (parent, frame) => {
    const missing = frame.lines.length ? '' : '. The file was not found: see --source-dir.';
    add(parent, 'p', frame.place + missing).title = frame.whole;
    if (frame.warning)
        add(parent, 'p', frame.warning).className = 'warnings';
    if (!frame.lines.length)
        return;
    const listing = add(parent, 'pre');
    unindent(frame.lines).forEach((text, index) => {
        const number = frame.first + index;
        add(listing, number === frame.line ? 'mark' : 'span',
            `${String(number).padStart(5)}  ${text}\n`);
    });
};

/** @type {(parent: Element, heading: string, detail: Detail) => void} */
const showDetail = (parent, heading, detail) => {
    parent.replaceChildren();
    add(parent, 'h2', heading);
    if (!heading.includes(detail.title)) {
        const holder = add(parent, 'details');
        add(holder, 'summary', 'Whole name');
        add(holder, 'p', detail.title);
    }
    if (detail.text)
        add(parent, 'p', detail.text);
    drawFigures(parent, detail.figures);
    for (const frame of detail.frames)
        showFrame(parent, frame);
    parent.querySelectorAll('h2, p').forEach(markBreaks);
};

// Collation orders decimal numbers by their value, so offsets and addresses are made decimal.
const sortText = (/** @type {Element} */ cell) =>
    (cell.textContent ?? '').replace(/0x[0-9a-f]+/g, hex => `0x${BigInt(hex)}`);
const collator = new Intl.Collator('en', {numeric : true});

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
                           ? collator.compare(sortText(a), sortText(b))
                           : Number(a.dataset.value) - Number(b.dataset.value));
    });
    table.tBodies[0].append(...rows);
};

/** @type {(element: HTMLElement, action: () => void) => void} */
const onChoice = (element, action) => {
    element.addEventListener('click', action);
    element.addEventListener('keydown', event => {
        if (event.key === 'Enter' || event.key === ' ') {
            event.preventDefault();
            action();
        }
    });
};

// What a search looks through: first the row and the places in its detail as they are shown, and
// then their whole names. The words that lead each place would match every row, and are left out.
/** @type {(row: HTMLTableRowElement, detail: Detail) => string[]} */
const textsOf = (row, {
    title,
    frames
}) => [[...[...row.cells].map(cell => cell.textContent), ...frames.map(frame => frame.place) ],
       [ title, ...frames.map(frame => frame.whole) ],
].map(lines =>
          lines.join('\n').replace(/^(The costliest place is in|inlined:) /gm, '').toLowerCase());

// The column of labels with the most text holds the names, and stays in view as the table scrolls.
// Any other is only as wide as its usual label needs, so that one long one does not crowd them out.
const layOutLabels = (/** @type {HTMLTableElement} */ table) => {
    const headings = [...table.rows[0].cells ].filter(cell => cell.classList.contains('label'));
    const rows = [...table.rows ].filter(row => !row.querySelector('.remark'));
    const columns = headings.map(heading => rows.map(row => row.cells[heading.cellIndex]));
    const lengths =
        columns.map(cells => cells.reduce((sum, cell) => sum + (cell.textContent ?? '').length, 0) /
                             rows.length);
    const names = lengths.lastIndexOf(Math.max(...lengths));
    columns.forEach((cells, index) => {
        for (const cell of cells) {
            if (index === names)
                cell.classList.add('name');
            else
                cell.style.setProperty('--usual', `${Math.ceil(lengths[index]) + 4}ch`);
        }
    });
};

/**
 * @type {(table: HTMLTableElement, search: HTMLInputElement, count: Element, details: Detail[]) =>
 *     void}
 */
const animateTable = (table, search, count, details) => {
    const box = /** @type {HTMLElement} */ (table.parentElement); // It scrolls.
    const rows = [...table.tBodies[0].rows ];
    const shownRows = () => [...table.tBodies[0].rows].filter(row => row !== detail && !row.hidden);
    const texts = rows.map((row, index) => textsOf(row, details[index]));

    // The chosen row's detail is a row of its own, right under it.
    const detail = document.createElement('tr');
    detail.className = 'detail';
    const cell = detail.insertCell(), chosen = add(cell, 'div');
    cell.colSpan = rows[0].cells.length;
    chosen.className = 'chosen';

    const close = () => {
        detail.previousElementSibling?.setAttribute('aria-expanded', 'false');
        detail.remove();
    };

    // Tab stops at one row only, and the arrow keys reach the others.
    const setTabStop = (/** @type {Element | undefined} */ stop) =>
        rows.forEach(row => row.tabIndex = row === stop ? 0 : -1);

    // The row is last, so that it stays in view, below the headings, if both do not fit.
    const reveal = (/** @type {HTMLElement} */ row) => {
        const left = box.scrollLeft;
        row.style.scrollMarginTop = `${table.tHead?.offsetHeight}px`;
        detail.scrollIntoView({block : 'nearest'});
        row.scrollIntoView({block : 'nearest'});
        box.scrollLeft = left;
    };

    const open = (/** @type {HTMLTableRowElement} */ row) => {
        close();
        const labels = [...row.querySelectorAll('.label') ].map(label => label.textContent);
        showDetail(chosen, labels.join(', '), details[rows.indexOf(row)]);
        row.after(detail);
        row.setAttribute('aria-expanded', 'true');
        setTabStop(row);
        row.focus({preventScroll : true});
        reveal(row);
    };

    const filter = () => {
        const wanted = search.value.trim().toLowerCase();
        const inFolded = !texts.some(([ shown ]) => shown.includes(wanted));
        rows.forEach((row, index) => row.hidden = !texts[index][+inFolded].includes(wanted));
        if (detail.previousElementSibling?.hasAttribute('hidden'))
            close();
        const shown = shownRows();
        const all = `the ${rows.length === 1 ? 'one row' : `${rows.length} rows`} on this page`;
        const where = inFolded ? ', in folded arguments' : '';
        count.textContent = !wanted        ? 'Click a row for its details.'
                            : shown.length ? `Found ${shown.length} of ${all}${where}.`
                                           : `Nothing found in ${all}.`;
        const kept = wanted ? undefined : shown.find(row => row.nextElementSibling === detail);
        setTabStop(kept ?? shown[0]);
        box.scrollTop = 0;
        if (kept)
            reveal(kept);
    };

    for (const heading of table.querySelectorAll('th')) {
        heading.tabIndex = 0;
        // Shift+Tab would leave a heading under the pinned names.
        heading.addEventListener('focus', () => {
            const names = table.querySelector('th.name')?.getBoundingClientRect().right ?? 0;
            if (heading.matches(':focus-visible:not(.name)'))
                box.scrollLeft += Math.min(heading.getBoundingClientRect().left - names, 0);
        });
        onChoice(heading, () => {
            close();
            sortBy(table, heading);
            setTabStop(shownRows()[0]);
            box.scrollTop = 0;
        });
    }
    // Tab passes all headings on its way to a row, which has scrolled the table to its far end.
    table.tBodies[0].addEventListener('focusin', ({target, relatedTarget}) => {
        if (relatedTarget instanceof HTMLTableCellElement && target instanceof Element &&
            target.matches(':focus-visible'))
            box.scrollLeft = 0;
    });
    rows.forEach((row, index) => {
        row.setAttribute('aria-expanded', 'false');
        for (const label of row.querySelectorAll('.label'))
            label.setAttribute('title', details[index].title);
        onChoice(row, () => row.nextElementSibling === detail ? close() : open(row));
        row.addEventListener('keydown', event => {
            const shown = shownRows(), at = shown.indexOf(row);
            const next = {ArrowDown : at + 1,
                          ArrowUp : at - 1,
                          Home : 0,
                          End : shown.length - 1}[event.key];
            if (event.key === 'Escape')
                close();
            if (next !== undefined && shown[next]) {
                event.preventDefault();
                open(shown[next]);
            }
        });
    });
    for (const link of table.closest('section')?.querySelectorAll('.findings a') ?? []) {
        link.addEventListener('click', event => {
            event.preventDefault();
            search.value = '';
            filter();
            open(rows[Number(link.getAttribute('data-row'))]);
        });
    }
    search.addEventListener('input', filter);
    search.addEventListener('keydown', event => {
        if (event.key !== 'Enter' && event.key !== 'Escape')
            return;
        event.preventDefault();
        if (event.key === 'Escape') {
            search.value = '';
            filter();
        }
        shownRows().find(row => row.tabIndex === 0)?.focus();
    });
    // Once the table is scrolled past, the key is left to what follows, such as a flame graph.
    document.addEventListener('keydown', event => {
        const {top, bottom} = box.getBoundingClientRect();
        if (event.key === '/' && !event.defaultPrevented && !event.ctrlKey && !event.metaKey &&
            !(event.target instanceof HTMLInputElement) && top + bottom > 0) {
            event.preventDefault();
            search.focus();
            search.select();
        }
    });
    // After Back, the browser fills the box in again, with no input event.
    addEventListener('pageshow', () => setTimeout(filter));
    filter();
};

document.querySelectorAll('table').forEach(layOutLabels);
document.querySelectorAll('.wide .label div').forEach(hangIndent);
document.querySelectorAll('.label div, h2, dd, li, li > :not(code)').forEach(markBreaks);
for (const section of document.querySelectorAll('section')) {
    const [table, search, count, whole] =
        [ '.rows table', '.search input', '.search output', '.whole' ].map(
            name => section.querySelector(name));
    /** @type {Data} */
    const data = JSON.parse(section.dataset.page ?? '');
    if (table instanceof HTMLTableElement && search instanceof HTMLInputElement && count)
        animateTable(table, search, count, data.rows);
    if (whole && data.figures.length) {
        add(whole, 'h2', 'All Rows');
        drawFigures(whole, data.figures);
    }
}

// The code is also selected, so that Ctrl+C copies it where the page may not use the clipboard.
for (const code of document.querySelectorAll('.code')) {
    const button = add(document.body, 'button', 'Copy');
    code.before(button);
    button.addEventListener('click', () => {
        getSelection()?.selectAllChildren(code);
        navigator.clipboard?.writeText(code.textContent ?? '')
            .then(() => button.textContent = 'Copied', () => button.textContent = 'Selected');
    });
}
