// Zoom, search and keys for the flame graph that holds this script. The SVG itself has only the
// wider frames. This draws them anew, at the width of the window, from the whole tree that flame.c
// puts in `data-tree`.

/**
 * @typedef {[name: string, label: string, place: string, colour: string]} FlameName
 * @typedef {[figures: string, colour: string]} FlameNote
 * @typedef {{names: FlameName[], notes: FlameNote[], runs: number[][], whole: boolean}} FlameTree
 * @typedef {{name: FlameName, note: FlameNote, level: number, start: number, share: number}} Box
 */

((/** @type {SVGSVGElement | null | undefined} */ graph) => {
    const [margin, row, foot, character] = [ 10, 17, 62, 7 ]; // As in flame.c.
    const labelledWidth = 3; // Narrower frames get no element of their own.
    const [canvas, footer, status] =
        [ '.frames', '.footer', '.status' ].map(name => graph?.querySelector(name));
    if (!graph || !canvas || !footer || !status)
        return;
    const head = Number(canvas.getAttribute('data-top'));

    /** @type {FlameTree} */
    const tree = JSON.parse(graph.dataset.tree ?? '');
    /** @type {Box[]} */
    const frames = []; // Depth first. `start` and `share` are fractions of the root.
    const nextStart = [ 0 ];
    for (const [first, share, note, ...names] of tree.runs) {
        const start = nextStart[first];
        names.forEach((name, index) => {
            const level = first + index;
            frames.push({name : tree.names[name], note : tree.notes[note], level, start, share});
            [nextStart[level], nextStart[level + 1]] = [ start + share, start ];
        });
    }
    if (!frames.length)
        return;

    /** @type {(parent: Element, tag: string, attributes: Object, text?: string) => Element} */
    const add = (parent, tag, attributes, text = '') => {
        const space = parent instanceof SVGElement && tag !== 'div' ? '2000/svg' : '1999/xhtml';
        const element = document.createElementNS(`http://www.w3.org/${space}`, tag);
        for (const [name, value] of Object.entries(attributes))
            element.setAttribute(name, String(value));
        element.textContent = text;
        return parent.appendChild(element);
    };
    const holder = add(graph, 'foreignObject', {x : 0, y : head - 36, width : '100%', height : 32});
    graph.insertBefore(holder, canvas);
    const controls = add(holder, 'div', {class : 'controls'});
    const reset = add(controls, 'button', {class : 'reset'}, 'Reset Zoom');
    const box = /** @type {HTMLInputElement} */ (add(controls, 'input', {
        placeholder : 'Search the frames',
        'aria-label' : 'Search the frames',
        autocomplete : 'off'
    }));
    const result = add(controls, 'output', {class : 'matched'});

    let [zoomed, current, depth, width] = [ 0, 0, 0, 0 ]; // The first two index `frames`.
    /** @type {Set<FlameName>} */
    let found = new Set();

    /** @type {(text: string, pixels: number) => string} */
    const fit = (text, pixels) => {
        const [room, letters] = [ Math.floor(pixels / character), [...text ] ];
        return letters.length <= room ? text
               : room > 2             ? letters.slice(0, room - 1).join('') + '\u2026'
                                      : '';
    };
    const labelOf = (/** @type {Box} */ frame) => frame.name[1] || frame.name[0];
    const figuresOf = (/** @type {Box} */ frame) => ` (${frame.name[2]}${frame.note[0]})`;
    const colourOf = (/** @type {Box} */ frame) => frame.note[1] || frame.name[3];
    const describe = (/** @type {Box} */ frame) => status.textContent =
        fit(labelOf(frame), Math.max(width - character * figuresOf(frame).length, 140)) +
        figuresOf(frame);

    /** @type {(index: number) => number} The index after a frame and all that it calls. */
    const endOf = index => {
        let end = index + 1;
        while (end < frames.length && frames[end].level > frames[index].level)
            end++;
        return end;
    };

    /** @type {(index: number) => number} The root is its own caller. */
    const callerOf = index => {
        let caller = index;
        while (caller > 0 && frames[caller].level >= frames[index].level)
            caller--;
        return caller;
    };

    /** @type {(index: number, step: number) => number} The next frame of the same level. */
    const neighbourOf = (index, step) => {
        const end = endOf(zoomed);
        for (let each = index + step; index > zoomed && each > zoomed && each < end; each += step) {
            if (frames[each].level === frames[index].level)
                return each;
        }
        return index;
    };

    const yOf = (/** @type {Box} */ frame) => head + (depth - 1 - frame.level) * row;

    /** @type {(index: number, x: number, size: number) => void} */
    const drawFrame = (index, x, size) => {
        const frame = frames[index], y = yOf(frame);
        const group =
            add(canvas, 'g', {class : 'frame', 'data-name' : frame.name[0], 'data-index' : index});
        group.classList.toggle('found', found.has(frame.name));
        group.classList.toggle('above', index < zoomed);
        group.classList.toggle('current', index === current);
        add(group, 'title', {}, frame.name[0] + figuresOf(frame));
        add(group, 'rect', {x, y, width : size, height : row - 1, fill : colourOf(frame)});
        add(group, 'text', {x : x + 3, y : y + row - 5}, fit(labelOf(frame), size - 6));
    };

    // The graph only ever grows, and the window follows, so that frames stay under the pointer.
    /** @type {(levels: number) => void} */
    const resize = levels => {
        const grown = depth && document.activeElement !== box ? Math.max(levels - depth, 0) : 0;
        depth = Math.max(depth, levels);
        const size = [ width + 2 * margin, head + depth * row + foot ];
        graph.setAttribute('width', String(size[0]));
        graph.setAttribute('height', String(size[1]));
        graph.setAttribute('viewBox', `0 0 ${size.join(' ')}`);
        footer.setAttribute('transform', `translate(0 ${head + depth * row})`);
        scrollBy(0, grown * row);
    };

    const draw = () => {
        const room = graph.parentElement?.clientWidth ?? innerWidth - 16; // Less a scroll bar.
        width = Math.max(room - 2 * margin, 560);
        const scale = width / frames[zoomed].share, shown = [];
        for (let index = zoomed, end = endOf(zoomed); index < end; index++) {
            const frame = frames[index];
            if (frame.share * scale >= 0.05 || found.has(frame.name) || index === current)
                shown.push(index);
        }
        resize(shown.reduce((most, index) => Math.max(most, frames[index].level + 1), 1));
        canvas.replaceChildren();
        for (let index = zoomed; index > 0;)
            drawFrame(index = callerOf(index), margin, width);

        // Narrow frames share a path for each colour, and those that it would hide are skipped.
        const paths = new Map([ [ 'found', '' ] ]);
        const reached = [ Array(depth).fill(0), Array(depth).fill(0) ];
        for (const index of shown) {
            const frame = frames[index], size = frame.share * scale, hit = found.has(frame.name);
            const x = margin + (frame.start - frames[zoomed].start) * scale;
            if (size >= labelledWidth || index === current) {
                drawFrame(index, x, Math.max(size, 1));
            } else if (x + size > reached[+hit][frame.level]) {
                const drawn = Math.max(size, hit ? 2 : 0.5), key = hit ? 'found' : colourOf(frame);
                const outline = `M${x.toFixed(2)} ${yOf(frame)}v${row - 1}h${drawn}v${1 - row}z`;
                paths.set(key, (paths.get(key) ?? '') + outline);
                reached[+hit][frame.level] = x + drawn;
            }
        }
        for (const [key, d] of [...paths].reverse())
            add(canvas, 'path', key === 'found' ? {d, class : 'found'} : {d, fill : key});
    };

    // A match that is called by another is part of that one's share, and is not counted again.
    const search = () => {
        const wanted = box.value.trim().toLowerCase();
        found = new Set(tree.names.filter(
            ([ name, label ]) => wanted && `${name}\n${label}`.toLowerCase().includes(wanted)));
        let share = 0;
        for (let index = 0; index < frames.length;) {
            const hit = found.has(frames[index].name);
            share += hit ? frames[index].share : 0;
            index = hit ? endOf(index) : index + 1;
        }
        const percent = (100 * share).toPrecision(3);
        result.textContent = !wanted ? ''
                             : share ? `Matched: ${tree.whole ? '' : 'at least '}${percent}%`
                             : tree.whole ? 'Nothing found'
                                          : 'Nothing found, but the smallest paths are left out';
        draw();
    };

    const zoom = (/** @type {number} */ index) => {
        zoomed = current = index;
        draw();
    };

    /** @type {(index: number) => void} */
    const moveTo = index => {
        [current, zoomed] = [ index, Math.min(index, zoomed) ];
        draw();
        describe(frames[index]);
        canvas.querySelector('.current')?.scrollIntoView({block : 'nearest'});
    };

    /** @type {Record<string, () => void>} */
    const keys = {
        ArrowUp : () => moveTo(endOf(current) > current + 1 ? current + 1 : current),
        ArrowDown : () => moveTo(callerOf(current)),
        ArrowLeft : () => moveTo(neighbourOf(current, -1)),
        ArrowRight : () => moveTo(neighbourOf(current, 1)),
        Enter : () => zoom(current),
        Escape : () => zoom(0),
        '/' : () => box.focus(),
    };

    /** @type {(event: Event, action: (index: number) => void) => void} */
    const onFrame = (event, action) => {
        const group = /** @type {Element} */ (event.target).closest('.frame');
        if (group)
            action(Number(group.getAttribute('data-index')));
    };

    const help = 'Click to zoom. Keys: arrows move, Enter zooms, Esc resets, / searches.';
    canvas.setAttribute('tabindex', '0');
    canvas.setAttribute('role', 'application');
    canvas.setAttribute('aria-label', `Flame graph. ${help}`);
    status.setAttribute('aria-live', 'polite');
    status.textContent = help;
    canvas.addEventListener('keydown', any => {
        const event = /** @type {KeyboardEvent} */ (any);
        if (keys[event.key] && !event.altKey && !event.ctrlKey && !event.metaKey) {
            event.preventDefault();
            keys[event.key]();
        }
    });
    canvas.addEventListener('click', event => onFrame(event, zoom));
    canvas.addEventListener('mousemove', event => onFrame(event, index => describe(frames[index])));
    canvas.addEventListener('mouseleave', () => status.textContent = help);
    reset.addEventListener('click', () => zoom(0));
    box.addEventListener('input', search);
    // What follows the graph in a page may yet bring a scroll bar.
    addEventListener('load', draw);
    addEventListener('resize', draw);
})(document.currentScript?.closest('svg'));
