// Elements, tables and figures for both pages. Data only ever becomes text nodes and attributes.
/* exported data, svg, formatBytes, formatCount, formatSeconds, formatShare, largest, niceTicks,
   section, plainTable, pagedList, startPage */

const data = JSON.parse(document.getElementById('data').textContent);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') {
      node.addEventListener(name, value);
    } else {
      node.setAttribute(name, value);
    }
  }
  for (const child of children.flat()) {
    if (child) node.append(child);
  }
  return node;
}

function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
}

function formatBytes(bytes) {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB'];
  let unit = 0;
  let value = bytes;
  for (; value >= 999.5 && unit + 1 < units.length; unit++) value /= 1024;
  return `${unit === 0 ? Math.round(value) : value.toPrecision(3)} ${units[unit]}`;
}

function formatCount(count) {
  return count.toLocaleString('en-US');
}

function formatSeconds(seconds) {
  if (seconds >= 7200) return `${(seconds / 3600).toFixed(1)} h`;
  return `${Number(seconds.toPrecision(3))} s`;
}

function formatShare(part, whole) {
  const percent = whole ? 100 * part / whole : 0;
  return percent > 0 && percent < 0.5 ? '<1%' : `${Math.round(percent)}%`;
}

function largest(items, size) {
  return items.reduce((most, item) => Math.max(most, size(item)), 0);
}

/** About `count` steps from 0 to at least `most`: powers of 2, or 1, 2 and 5 times a power of 10. */
function niceTicks(most, count, base = 10) {
  const rough = (most || 1) / count;
  const unit = base ** Math.floor(Math.log(rough) / Math.log(base));
  const step = unit * [1, 2, 5, 10].find((multiple) => multiple * unit >= rough);
  return Array.from({length: Math.ceil((most || 1) / step) + 1}, (_, i) => i * step);
}

function section(id, title, ...children) {
  return html('section', {id}, html('h2', {}, title), ...children);
}

/** Columns are {heading, kind}; a column whose cells are all empty is left out. */
function plainTable({columns, rows}) {
  const used = columns.map((_, i) => i).filter((i) => rows.some((row) => row[i]));
  const heading = (i) => html('th', {class: columns[i].kind, scope: 'col'}, columns[i].heading);
  const line = (row) => html('tr', {}, used.map((i) => html('td', {class: columns[i].kind}, row[i])));
  return html('div', {class: 'scroll'}, html('table', {},
      html('thead', {}, html('tr', {}, used.map(heading))), html('tbody', {}, rows.map(line))));
}

/** Draws only the first few of a long list, with a button for more. */
function pagedList(step, draw) {
  const content = html('div');
  let items = [];
  let shown = step;
  const more = html('button', {click: () => render(shown * 3)});
  function render(count) {
    shown = count;
    content.replaceChildren(draw(items.slice(0, shown)));
    more.hidden = shown >= items.length;
    more.textContent = `Show more of ${formatCount(items.length)}`;
  }
  const element = html('div', {}, content, html('p', {}, more));
  return {
    element,
    show(list) {
      items = list;
      render(step);
      return element;
    },
  };
}

function startPage(title, ...children) {
  const root = document.documentElement.classList;
  const prefersDark = matchMedia('(prefers-color-scheme: dark)');
  root.toggle('dark', prefersDark.matches);
  prefersDark.addEventListener('change', () => root.toggle('dark', prefersDark.matches));
  document.title = `cowherd: ${title}`;
  document.body.append(
      html('header', {}, html('strong', {}, 'cowherd'), html('p', {class: 'quiet'}, title),
          html('button', {id: 'theme', click: () => root.toggle('dark')}, 'Light / dark')),
      html('main', {}, ...children));
}
