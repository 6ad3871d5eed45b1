// The parent's resident pages in address order, coloured by how often each was copied.
/* global html, formatBytes, formatShare, largest */
/* exported pageMap */

/** From dark blue to yellow with rising lightness, which every kind of colour vision can order. */
function mapColour(fraction) {
  const stops = [[22, 52, 100], [134, 132, 120], [255, 222, 70]];
  const from = fraction < 0.5 ? 0 : 1;
  const along = fraction * 2 - from;
  return `rgb(${stops[from].map((value, i) => Math.round(value + (stops[from + 1][i] - value) * along))})`;
}

function sum(numbers) {
  return numbers.reduce((total, number) => total + number, 0);
}

function regionMap(region, {columns, most, pageBytes, cellBytes, readout}) {
  const cells = region.cells;
  const rows = Math.ceil(cells.length / columns);
  const canvas = html('canvas', {width: columns, height: rows});
  const pen = canvas.getContext('2d');
  cells.forEach((copies, i) => {
    pen.fillStyle = mapColour(copies / most);
    if (region.resident[i] > 0) pen.fillRect(i % columns, Math.floor(i / columns), 1, 1);
  });

  const cursor = html('div', {class: 'cursor', hidden: ''});
  let at = 0;
  function point(place) {
    if (!(place in cells)) return;
    at = place;
    cursor.hidden = false;
    cursor.style.cssText = `left:${100 * (at % columns) / columns}%;width:${100 / columns}%;` +
        `top:${100 * Math.floor(at / columns) / rows}%;height:${100 / rows}%`;
    readout.textContent =
        `${region.name}, ${formatBytes(at * cellBytes)} in: ${Number(cells[at].toFixed(1))} copies of each page`;
  }
  function pointermove(event) {
    const box = canvas.getBoundingClientRect();
    const size = box.width / columns;
    point(Math.floor((event.clientY - box.top) / size) * columns +
          Math.floor((event.clientX - box.left) / size));
  }
  function keydown(event) {
    const step = {ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns}[event.key];
    if (!step) return;
    event.preventDefault();
    point(at + step);
  }
  function hide() {
    cursor.hidden = true;
  }

  const intact = formatShare(cells.filter((copies) => copies === 0).length, cells.length);
  const label = `${region.name}, by number of copies. Arrow keys read it out.`;
  return html('figure', {},
      html('figcaption', {}, region.name, html('span', {class: 'quiet'},
          `: ${formatBytes(sum(region.resident) * pageBytes)} at the fork, ` +
          `${formatBytes(sum(region.copies) * pageBytes)} of copies, ${intact} of cells still shared`)),
      html('div', {class: 'map', tabindex: 0, role: 'img', 'aria-label': label, pointermove, keydown,
        pointerleave: hide, blur: hide}, canvas, cursor));
}

function pageMap(map) {
  const regions = map.regions
      .map((region) => ({...region, cells: region.copies.map((copies, i) => copies / (region.resident[i] || 1))}))
      .filter((region) => region.cells.length > 0)
      .sort((a, b) => b.cells.length - a.cells.length);
  const most = Math.max(1, Math.ceil(largest(regions, (region) => largest(region.cells, (copies) => copies))));
  const columns = Math.max(96, Math.ceil(Math.sqrt(8 * sum(regions.map((region) => region.cells.length)))));
  const cellBytes = map.pages_per_cell * map.page_bytes;
  const readout = html('p', {class: 'readout', 'aria-live': 'polite'},
      `A cell is ${formatBytes(cellBytes)}. Point at one, or use the arrow keys.`);
  const steps = Math.min(most, 8);
  const key = Array.from({length: steps + 1}, (_, i) => Math.round(i * most / steps)).map((copies) =>
    html('span', {}, html('i', {class: 'key', style: `background:${mapColour(copies / most)}`}),
        copies === 0 ? 'still shared' : `${copies}`));
  return [
    html('div', {class: 'controls quiet'}, 'Copies of each page:', key),
    ...regions.map((region) => regionMap(region, {columns, most, pageBytes: map.page_bytes, cellBytes, readout})),
    readout,
  ];
}
