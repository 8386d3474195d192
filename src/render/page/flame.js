// Zoom and search for the flame graph that holds this script.
((/** @type {Element | null | undefined} */ graph) => {
    const [margin, width, character] = [ 10, 1180, 7 ];
    const status = graph?.querySelector('.status');
    if (!graph || !status)
        return;
    const frames = [...graph.querySelectorAll('.frame') ].map(group => {
        const [title, rect, text] = group.children;
        const [x, y, size] = [ 'x', 'y', 'width' ].map(name => Number(rect.getAttribute(name)));
        const [name, label] =
            [ 'data-name', 'data-label' ].map(key => group.getAttribute(key) ?? '');
        return {group, title, rect, text, x, y, size, name, label};
    });

    /** @type {(chosen: typeof frames[0]) => void} */
    const zoom = chosen => {
        const scale = width / chosen.size;
        for (const frame of frames) {
            const overlap = Math.min(frame.x + frame.size, chosen.x + chosen.size) -
                            Math.max(frame.x, chosen.x);
            const x = margin + Math.max(frame.x - chosen.x, 0) * scale, size = overlap * scale;
            const room = Math.floor((size - 6) / character), letters = [...frame.label ];
            frame.group.setAttribute('display', overlap > 0.01 ? 'inline' : 'none');
            frame.group.classList.toggle('above', frame.y > chosen.y);
            frame.rect.setAttribute('x', String(x));
            frame.rect.setAttribute('width', String(Math.max(size, 0)));
            frame.text.setAttribute('x', String(x + 3));
            frame.text.textContent = letters.length <= room ? frame.label
                                     : room > 2 ? letters.slice(0, room - 1).join('') + '\u2026'
                                                : '';
        }
    };

    // Frames come with each before those that it holds, so nothing is counted twice.
    let result = '';
    /** @type {(wanted: string) => void} */
    const search = wanted => {
        let [matched, reached] = [ 0, 0 ];
        for (const frame of frames) {
            const found = wanted !== '' && frame.name.toLowerCase().includes(wanted.toLowerCase());
            frame.group.classList.toggle('found', found);
            if (found && frame.x > reached - 0.01)
                [matched, reached] = [ matched + frame.size, frame.x + frame.size ];
        }
        status.textContent = result =
            wanted ? `Matched: ${(100 * matched / width).toFixed(1)}%` : '';
    };

    for (const frame of frames) {
        frame.group.addEventListener('click', () => zoom(frame));
        frame.group.addEventListener('mouseover',
                                     () => status.textContent = frame.title.textContent);
        frame.group.addEventListener('mouseout', () => status.textContent = result);
    }
    graph.querySelector('.reset')?.addEventListener('click',
                                                    () => frames.length && zoom(frames[0]));
    graph.querySelector('.search')?.addEventListener('click',
                                                     () => search(prompt('Part of a name') ?? ''));
})(document.currentScript?.closest('svg'));
