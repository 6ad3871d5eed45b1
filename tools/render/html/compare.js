// The page of `cowherd compare`: time against memory, and the table.
/* global data, html, svg, formatBytes, formatSeconds, largest, niceTicks, section, plainTable,
   startPage */

/** A point's seconds and bytes are each [least, median, most]. */
function tradeOffPlot(points) {
  const [left, right, top, bottom] = [84, 780, 24, 380];
  const across = niceTicks(largest(points, (point) => point.bytes[2]) * 1.04, 8, 2);
  const up = niceTicks(largest(points, (point) => point.seconds[2]) * 1.04, 6);
  const x = (bytes) => left + (right - left) * bytes / across[across.length - 1];
  const y = (seconds) => bottom - (bottom - top) * seconds / up[up.length - 1];
  const readout = html('p', {class: 'readout', 'aria-live': 'polite'});

  const labels = [];
  /** Settings often measure alike, so a number moves right until it is clear of the others. */
  function placeLabel(text, start, baseline) {
    const label = {x: start, y: baseline, width: 7 * text.length + 4};
    const collides = (other) => Math.abs(other.y - label.y) < 11 &&
        label.x < other.x + other.width && other.x < label.x + label.width;
    for (let other; label.x < right && (other = labels.find(collides));) label.x = other.x + other.width;
    labels.push(label);
    return svg('text', {class: 'mark', x: label.x, y: label.y}, text);
  }

  function mark({number, label, seconds, bytes, best}) {
    const text = `${number}. ${label}: ${formatSeconds(seconds[1])}, ${formatBytes(bytes[1])}`;
    const explain = () => {
      readout.textContent = text;
    };
    const [cx, cy] = [x(bytes[1]), y(seconds[1])];
    return svg('g', {tabindex: 0, role: 'img', 'aria-label': text, focus: explain, pointerenter: explain},
        svg('path', {class: 'spread', d: `M${x(bytes[0])} ${cy}H${x(bytes[2])}M${cx} ${y(seconds[0])}V${y(seconds[2])}`}),
        best ? svg('path', {class: 'point best', d: `M${cx} ${cy - 8}l8 8-8 8-8-8z`}) :
               svg('circle', {class: 'point', cx, cy, r: 5}),
        placeLabel(`${number}`, cx + 9, cy - 7));
  }

  const front = points.filter((point) => point.best).sort((a, b) => a.bytes[1] - b.bytes[1]);
  return [
    svg('svg', {class: 'plot', viewBox: '0 0 820 424'},
        up.map((tick) => svg('g', {transform: `translate(0 ${y(tick)})`},
            svg('line', {class: 'grid', x1: left, x2: right}),
            svg('text', {x: left - 8, y: 4, 'text-anchor': 'end'}, formatSeconds(tick)))),
        across.map((tick) => svg('g', {transform: `translate(${x(tick)})`},
            svg('line', {class: 'grid', y1: top, y2: bottom}),
            svg('text', {y: bottom + 16, 'text-anchor': 'middle'}, formatBytes(tick)))),
        svg('text', {x: left - 8, y: 10, 'text-anchor': 'end'}, 'Time'),
        svg('text', {x: right, y: 418, 'text-anchor': 'end'}, 'Peak memory'),
        svg('polyline', {class: 'front', points: front.map((point) => `${x(point.bytes[1])},${y(point.seconds[1])}`).join(' ')}),
        points.map(mark)),
    html('p', {class: 'quiet'}, 'Lower left is better. Diamonds are the best trade-offs; lines span all runs.'),
    readout,
  ];
}

startPage(data.title,
    html('h1', {}, data.conclusion),
    ...data.warnings.map((warning) => html('p', {}, html('strong', {}, 'Warning: '), warning)),
    data.paste && html('p', {class: 'card'}, html('code', {}, data.paste)),
    data.points.length > 0 && section('plot', 'Time against memory', tradeOffPlot(data.points)),
    section('cells', 'Settings', data.tables.filter((table) => table.rows.length > 0).map(plainTable),
        html('p', {class: 'quiet'}, data.legend)));
