// One small chart for each process, all on the same scales.
/* global data, html, svg, formatBytes, formatSeconds, largest, niceTicks, pagedList */
/* exported memoryKey, timelines */

const MEMORY_KINDS = ['shared', 'copied', 'fresh'];
const EVENT_MARKS = {
  fork: '▼', exec: '■', minor_collection: '╵', major_collection: '●', compaction: '◆',
};

function memoryKey() {
  return MEMORY_KINDS.map((kind) => html('span', {}, html('i', {class: `key ${kind}`}), kind));
}

/** A moment is [time in ms, shared, copied, fresh]. */
function stackedUpTo(moment, layers) {
  return moment.slice(1, 1 + layers).reduce((sum, bytes) => sum + bytes, 0);
}

function timelineChart(process, ticks) {
  const [left, right, top, bottom] = [62, 356, 18, 104];
  const x = (ms) => left + (right - left) * ms / (data.duration_ms || 1);
  const y = (bytes) => bottom - (bottom - top) * bytes / ticks[ticks.length - 1];
  const moments = process.timeline;
  // The last reading holds until the process ends, and a lone one must still be seen.
  const last = moments[moments.length - 1];
  const end = Math.max(process.end_ms, last[0], moments[0][0] + data.duration_ms / 200);
  const drawn = [...moments, [end, ...last.slice(1)]];
  const edge = (layers) => drawn.map((moment) => `${x(moment[0])},${y(stackedUpTo(moment, layers))}`);
  const marks = new Map(process.events.map(([ms, kind]) => [kind + Math.round(x(ms)), [ms, kind]]));

  const readout = html('p', {class: 'readout', 'aria-live': 'polite'});
  const cursor = svg('line', {class: 'cursor', y1: top, y2: bottom, visibility: 'hidden'});
  let at = -1;
  function point(index) {
    at = Math.max(0, Math.min(moments.length - 1, index));
    const [ms, ...sizes] = moments[at];
    cursor.setAttribute('transform', `translate(${x(ms)})`);
    cursor.setAttribute('visibility', 'visible');
    const parts = sizes.map((bytes, i) => `${formatBytes(bytes)} ${MEMORY_KINDS[i]}`);
    readout.textContent = `${formatSeconds(ms / 1000)}: ${parts.join(', ')}`;
  }
  function pointermove(event) {
    const box = event.currentTarget.getBoundingClientRect();
    const place = (event.clientX - box.left) * 360 / box.width;
    point(moments.findLastIndex((moment) => x(moment[0]) <= place));
  }
  function keydown(event) {
    const step = {ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity}[event.key];
    if (!step) return;
    event.preventDefault();
    point(at + step);
  }

  const label = `Memory of process ${process.pid} over time. Arrow keys read it out.`;
  return html('figure', {},
      html('figcaption', {}, html('strong', {}, `${process.pid} `), process.name),
      svg('svg', {viewBox: '0 0 360 120', tabindex: 0, role: 'img', 'aria-label': label, pointermove, keydown},
          ticks.map((tick) => svg('g', {transform: `translate(0 ${y(tick)})`},
              svg('line', {class: 'grid', x1: left, x2: right}),
              svg('text', {x: left - 5, y: 4, 'text-anchor': 'end'}, formatBytes(tick)))),
          MEMORY_KINDS.map((kind, i) =>
            svg('polygon', {class: kind, points: [...edge(i + 1), ...edge(i).reverse()].join(' ')})),
          [...marks.values()].map(([ms, kind]) =>
            svg('text', {class: 'mark', x: x(ms), y: 12, 'text-anchor': 'middle'}, EVENT_MARKS[kind])),
          svg('text', {x: left, y: 118}, '0 s'),
          svg('text', {x: right, y: 118, 'text-anchor': 'end'}, formatSeconds(data.duration_ms / 1000)),
          cursor),
      readout);
}

function timelines(processes) {
  const height = (process) => largest(process.timeline, (moment) => stackedUpTo(moment, 3));
  const tallest = largest(processes, height);
  const ticks = niceTicks(tallest, 5, 2);
  const isSlight = (process) => height(process) < tallest / 10;
  const kinds = new Set(processes.flatMap((process) => process.events.map((event) => event[1])));
  const hatch = svg('pattern',
      {id: 'hatch', width: 5, height: 5, patternUnits: 'userSpaceOnUse', patternTransform: 'rotate(45)'},
      svg('rect', {width: 4, height: 5}));
  const list = pagedList(Math.min(6, processes.filter((process) => !isSlight(process)).length),
      (some) => html('div', {class: 'timelines'}, some.map((one) => timelineChart(one, ticks))));
  return [
    svg('svg', {height: 0, 'aria-hidden': true}, hatch),
    html('div', {class: 'controls quiet'}, memoryKey(),
        [...kinds].map((kind) => html('span', {}, `${EVENT_MARKS[kind]} ${kind.replace('_', ' ')}`))),
    list.show([...processes].sort((a, b) => isSlight(a) - isSlight(b))),
  ];
}
