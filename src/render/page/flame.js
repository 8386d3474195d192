// Zoom, search and keys for the flame graph that holds this script. The SVG itself has only the
// wider frames. This draws them anew, at the width of the window, from the whole tree that flame.c
// puts in `data-tree`.

/**
 * @typedef {[name: string, label: string, bare: string, place: string, colour: string]} FlameName
 * @typedef {[figures: string, colour: string]} FlameNote
 * @typedef {{names: FlameName[], notes: FlameNote[], runs: number[][], whole: boolean}} FlameTree
 * @typedef {{name: FlameName, note: FlameNote, level: number, start: number, share: number}} Box
 */

((/** @type {SVGSVGElement | null | undefined} */ graph) => {
    const [margin, row, barHeight, foot, character] = [ 10, 17, 68, 44, 7 ]; // As in flame.c.
    const labelledWidth = 3; // Narrower frames get no element of their own.
    const [canvas, footer] = [ '.frames', '.footer' ].map(name => graph?.querySelector(name));
    if (!graph || !(canvas instanceof SVGElement) || !footer)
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
    graph.querySelector('.no-script')?.remove();
    const holder = add(graph, 'foreignObject', {x : 0, width : '100%', height : barHeight});
    const bar = add(holder, 'div', {class : 'bar'});
    const controls = add(bar, 'div', {class : 'controls'});
    const reset = add(controls, 'button', {class : 'reset'}, 'Reset Zoom');
    const box = /** @type {HTMLInputElement} */ (add(controls, 'input', {
        placeholder : 'Search the frames',
        'aria-label' : 'Search the frames',
        autocomplete : 'off'
    }));
    const result = add(controls, 'output', {class : 'matched'});
    const status = add(bar, 'div', {class : 'status', 'aria-live' : 'polite'});
    const statusLines = [ add(status, 'div', {}), add(status, 'div', {}) ];

    let [zoomed, current, depth, width] = [ 0, 0, 0, 0 ]; // The first two index `frames`.
    /** @type {Set<FlameName>} */
    let found = new Set();
    let inFolded = false; // No label matches, so `found` is by the arguments that labels leave out.
    /** @type {number[]} The frames with those names, the widest first. */
    let matches = [];
    let rank = -1; // Of the match that was last gone to.

    const labelOf = (/** @type {Box} */ frame) => frame.name[1] || frame.name[0];

    /** @type {(frame: Box, pixels: number) => string} As fit_label() in flame.c. */
    const fitLabel = (frame, pixels) => {
        const room = Math.floor(pixels / character);
        const fits = (/** @type {string} */ text) => [...text].length <= room;
        let text = fits(labelOf(frame)) ? labelOf(frame) : frame.name[2] || labelOf(frame);
        while (!fits(text) && text.includes('::'))
            text = text.slice(text.indexOf('::') + 2);
        return fits(text) ? text
               : room > 2 ? [...text ].slice(0, room - 1).join('') + '\u2026'
                          : '';
    };

    const figuresOf = (/** @type {Box} */ frame) => ` (${frame.name[3]}${frame.note[0]})`;
    const colourOf = (/** @type {Box} */ frame) => frame.note[1] || frame.name[4];

    const help = [
        'Click a frame to zoom. Arrows move, Enter zooms, Esc resets. ',
        '/ searches, and then Enter or n goes to the next match, N to the one before.',
    ];
    /** @type {(index?: number) => void} Without a frame, it shows the keys. */
    const describe = index => {
        const lead = index === undefined || index !== matches[rank]
                         ? ''
                         : `Match ${rank + 1} of ${matches.length}: `;
        const lines = index === undefined
                          ? help
                          : [ lead + labelOf(frames[index]), figuresOf(frames[index]) ];
        statusLines.forEach((line, at) => line.textContent = lines[at]);
    };
    const describeCurrent = () => describe(current || undefined);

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
        add(group, 'text', {x : x + 3, y : y + row - 5}, fitLabel(frame, size - 6));
    };

    // The bar follows the window down a tall graph. SVG has no position: sticky.
    const placeBar = () => {
        const hidden = -graph.getBoundingClientRect().top, home = head - barHeight;
        holder.setAttribute('y', String(Math.max(home, Math.min(hidden, home + depth * row))));
    };

    /** @type {(first: number) => number} A match that another calls is not counted again. */
    const matchedShare = first => {
        for (let index = first; index > 0;) {
            if (found.has(frames[index = callerOf(index)].name))
                return 1;
        }
        let share = 0;
        for (let index = first, end = endOf(first); index < end;) {
            const hit = found.has(frames[index].name);
            share += hit ? frames[index].share : 0;
            index = hit ? endOf(index) : index + 1;
        }
        return share / frames[first].share;
    };

    const describeSearch = () => {
        const percent = (/** @type {number} */ first) =>
            `${tree.whole ? '' : 'at least '}${(100 * matchedShare(first)).toPrecision(3)}%`;
        if (!matches.length)
            return tree.whole ? 'Nothing found'
                              : 'Nothing found, but the smallest paths are left out';
        return `Matched${inFolded ? ' in folded arguments' : ''}: ${percent(0)}` +
               (zoomed ? ` of the whole graph, ${percent(zoomed)} of this zoom` : '');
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
        placeBar();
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

    // "alloc" must not match every container by its std::allocator, so labels are tried first.
    const search = () => {
        const wanted = box.value.trim().toLowerCase();
        const named = (/** @type {(name: FlameName) => string} */ textOf) =>
            tree.names.filter(name => wanted && textOf(name).toLowerCase().includes(wanted));
        const byLabel = named(([ name, label ]) => label || name);
        inFolded = !byLabel.length;
        found = new Set(inFolded ? named(([ name ]) => name) : byLabel);
        matches = [...frames.keys() ]
                      .filter(index => found.has(frames[index].name))
                      .sort((a, b) => frames[b].share - frames[a].share);
        rank = -1;
        result.textContent = wanted && describeSearch();
        draw();
        describe();
    };

    /** @type {(index: number, zoomedTo: number) => void} */
    const select = (index, zoomedTo) => {
        [current, zoomed] = [ index, zoomedTo ];
        result.textContent = box.value.trim() && describeSearch();
        draw();
        describeCurrent();
    };

    const zoom = (/** @type {number} */ index) => select(index, index);

    // Zooms out as far as it takes to show the frame, and scrolls it clear of the bar.
    const moveTo = (/** @type {number} */ index) => {
        let around = zoomed;
        while (index < around || index >= endOf(around))
            around = callerOf(around);
        select(index, around);
        describe(index);
        const top = graph.getBoundingClientRect().top + yOf(frames[index]);
        scrollBy(0, Math.min(top - barHeight - row, 0) + Math.max(top + 3 * row - innerHeight, 0));
        placeBar();
    };

    const moveToMatch = (/** @type {number} */ step) => {
        if (!matches.length)
            return;
        rank = rank + step < 0 ? matches.length - 1 : (rank + step) % matches.length;
        moveTo(matches[rank]);
    };

    const startSearch = () => {
        box.focus();
        box.select();
    };

    /** @type {(keys: Record<string, (event: KeyboardEvent) => void>) => (event: Event) => void} */
    const onKeys = keys => any => {
        const event = /** @type {KeyboardEvent} */ (any);
        if (keys[event.key] && !event.defaultPrevented && !event.altKey && !event.ctrlKey &&
            !event.metaKey) {
            event.preventDefault();
            keys[event.key](event);
        }
    };

    const onFrameKey = onKeys({
        ArrowUp : () => moveTo(endOf(current) > current + 1 ? current + 1 : current),
        ArrowDown : () => moveTo(callerOf(current)),
        ArrowLeft : () => moveTo(neighbourOf(current, -1)),
        ArrowRight : () => moveTo(neighbourOf(current, 1)),
        Enter : () => zoom(current),
        Escape : () => zoom(0),
        n : () => moveToMatch(1),
        N : () => moveToMatch(-1),
        '/' : startSearch,
    });

    /** @type {(event: Event, action: (index: number) => void) => void} */
    const onFrame = (event, action) => {
        const group = /** @type {Element} */ (event.target).closest('.frame');
        if (group)
            action(Number(group.getAttribute('data-index')));
    };

    const focusFrames = () => canvas.focus({preventScroll : true});
    canvas.setAttribute('tabindex', '0');
    canvas.setAttribute('role', 'application');
    canvas.setAttribute('aria-label', `Flame graph. ${help.join('')}`);
    canvas.addEventListener('keydown', onFrameKey);
    canvas.addEventListener('click', event => onFrame(event, zoom));
    canvas.addEventListener('mousemove', event => onFrame(event, describe));
    canvas.addEventListener('mouseleave', describeCurrent);
    reset.addEventListener('click', () => zoom(0));
    box.addEventListener('input', search);
    box.addEventListener('keydown', onKeys({
                             Enter : event => moveToMatch(event.shiftKey ? -1 : 1),
                             Escape : focusFrames,
                         }));
    // A page around the graph may take the key first, for a search box of its own.
    addEventListener('keydown', event => {
        const {top, bottom} = graph.getBoundingClientRect();
        if (!(event.target instanceof HTMLInputElement) && top < innerHeight && bottom > 0)
            onKeys({'/' : startSearch})(event);
    });
    addEventListener('scroll', placeBar);
    describe();
    // What follows the graph in a page may yet bring a scroll bar.
    addEventListener('load', draw);
    // Alone in a window, a tall graph must not open on nothing but its thin tips.
    addEventListener('load', () => {
        if (!graph.parentElement &&
            !frames.some(frame => frame.share >= 0.05 && yOf(frame) + 5 * row < innerHeight))
            scrollTo(0, head + depth * row + foot);
    });
    addEventListener('resize', draw);
})(document.currentScript?.closest('svg'));
