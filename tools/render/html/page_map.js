// The parent's resident pages in address order, coloured by how often each was copied.
/* global html, formatBytes, largest */
/* exported pageMap */

/** From dark blue to yellow with rising lightness, which every kind of colour vision can order. */
function mapColour(fraction) {
  const stops = [[22, 52, 100], [134, 132, 120], [255, 222, 70]];
  const from = fraction < 0.5 ? 0 : 1;
  const along = fraction * 2 - from;
  return `rgb(${stops[from].map((value, i) => Math.round(value + (stops[from + 1][i] - value) * along))})`;
}

function residentCells(map) {
  return map.regions.flatMap((region) => region.resident.flatMap((pages, index) =>
    pages === 0 ? [] : [{region, index, pages, copies: region.copies[index] / pages}]));
}

function pageMap(map) {
  const cells = residentCells(map);
  const most = Math.max(1, Math.ceil(largest(cells, (cell) => cell.copies)));
  const columns = Math.max(64, Math.ceil(Math.sqrt(cells.length * 7)));
  const rows = Math.ceil(cells.length / columns);
  const canvas = html('canvas', {width: columns, height: rows});
  const pen = canvas.getContext('2d');
  cells.forEach((cell, i) => {
    pen.fillStyle = mapColour(cell.copies / most);
    pen.fillRect(i % columns, Math.floor(i / columns), 1, 1);
  });

  const cellBytes = map.pages_per_cell * map.page_bytes;
  const readout = html('p', {class: 'readout', 'aria-live': 'polite'},
      `A cell is ${formatBytes(cellBytes)}. Point at one, or use the arrow keys.`);
  const cursor = html('div', {class: 'cursor', hidden: ''});
  let at = 0;
  function point(place) {
    if (!cells[place]) return;
    at = place;
    const {region, index, pages, copies} = cells[at];
    cursor.hidden = false;
    cursor.style.cssText = `left:${100 * (at % columns) / columns}%;width:${100 / columns}%;` +
        `top:${100 * Math.floor(at / columns) / rows}%;height:${100 / rows}%`;
    readout.textContent = `${region.name || 'anonymous'} at ` +
        `0x${(region.address + index * cellBytes).toString(16)}: ` +
        `${formatBytes(pages * map.page_bytes)} resident, ${Number(copies.toFixed(1))} copies a page`;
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

  const steps = Math.min(most, 8);
  const key = Array.from({length: steps + 1}, (_, i) => Math.round(i * most / steps)).map((copies) =>
    html('span', {}, html('i', {class: 'key', style: `background:${mapColour(copies / most)}`}),
        copies === 0 ? 'still shared' : `${copies}`));
  const label = 'The pages of the parent, by number of copies. Arrow keys read them out.';
  return [
    html('div', {class: 'controls quiet'}, 'Copies of each page:', key),
    html('div', {class: 'map', tabindex: 0, role: 'img', 'aria-label': label, pointermove, keydown},
        canvas, cursor),
    readout,
  ];
}
