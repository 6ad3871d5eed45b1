// The page of `cowherd report`.
/* global data, html, formatBytes, formatCount, formatShare, largest, section, plainTable,
   pagedList, startPage, memoryKey, timelines, pageMap, FlameGraph */

function formatFigure(metric, value) {
  return data.metrics[metric].name === 'allocations' ? formatCount(value) : formatBytes(value);
}

function adviceSection() {
  const card = ({saving_bytes: saving, action, check}) => html('li', {class: 'card'},
      html('strong', {}, `Save up to ${formatBytes(saving)}. `), action,
      html('div', {class: 'quiet'}, 'Check: ', html('code', {}, check)));
  return data.advice.length > 0 && section('advice', 'What to try', html('ol', {}, data.advice.map(card)));
}

function tableSection(id, title, ...after) {
  return data.tables[id].rows.length > 0 && section(id, title, plainTable(data.tables[id]), ...after);
}

function processSection() {
  const size = ({shared, copied, fresh}) => shared + copied + fresh;
  const scale = largest(data.processes, size) || 1;
  const columns = [['PID', 'figure'], ['Process', 'name'], ['Ended', 'word'], ['Shared', 'figure'],
    ['Copied', 'figure'], ['Fresh', 'figure'], [html('span', {}, memoryKey().flatMap((key) => [key, ' '])), 'word']];
  const kinds = ['shared', 'copied', 'fresh'];
  const row = (process, depth) => [
    `${process.pid}`,
    `${depth > 0 ? `${'   '.repeat(Math.min(depth, 12) - 1)}└ ` : ''}${process.name}`,
    process.ended,
    ...kinds.map((kind) => formatBytes(process[kind])),
    html('div', {class: 'bar'},
        kinds.map((kind) => html('i', {class: kind, style: `width:${100 * process[kind] / scale}%`}))),
  ];
  /** In the order of the tree, and indented among themselves. */
  function rowsOf(some) {
    const shown = new Set(some);
    const depthBelow = [];
    return data.processes.flatMap((process) => {
      const depth = depthBelow[process.parent] || 0;
      depthBelow[process.index] = depth + shown.has(process);
      return shown.has(process) ? [row(process, depth)] : [];
    });
  }
  // A launcher's subshells come first in the tree, and must not push the workers off the page.
  const isSlight = (process) => process.index > 0 && size(process) < scale / 10;
  const list = pagedList(12, (some) =>
    plainTable({columns: columns.map(([heading, kind]) => ({heading, kind})), rows: rowsOf(some)}));
  return section('processes', 'Processes', list.show([...data.processes].sort((a, b) => isSlight(a) - isSlight(b))));
}

/** Each column has a value to sort by, and the cell that shows it. */
function siteColumns(metrics, showInFlames) {
  const figure = (metric) => ({
    heading: data.metrics[metric].heading,
    metric,
    value: (site) => site.values[metric],
    cell: ({values, errors}) => values[metric] > 0 && html('span', {}, formatFigure(metric, values[metric]),
        errors[metric] && html('small', {class: 'quiet'}, ` ${errors[metric]}`)),
  });
  const title = {
    heading: 'Site',
    kind: 'name',
    value: (site) => site.title,
    cell: (site) => html('span', {},
        html('button', {class: 'plain', title: site.file, click: () => showInFlames(site)}, site.title),
        html('span', {class: 'quiet'}, ` ${site.via}`)),
  };
  const changed = {
    heading: 'Changed',
    value: (site) => site.changed,
    cell: (site) => site.compared > 0 && formatBytes(site.changed),
  };
  const bystanders = {
    heading: 'Bystanders',
    value: (site) => site.bystanders / site.compared || 0,
    cell: (site) => 'bystanders' in site && formatShare(site.bystanders, site.compared),
  };
  const compared = data.sites.some((site) => site.compared > 0) ? [changed, bystanders] : [];
  const [first, ...others] = metrics.map(figure);
  return [title, first, ...compared, ...others];
}

function siteSection(flames, firstMetric) {
  const metrics = data.metrics.map((_, i) => i).filter((i) => data.sites.some((site) => site.values[i] > 0));
  if (metrics.length === 0) return null;
  const columns = siteColumns(metrics, (site) => flames.find(site.search,
      site.values[flames.metric] > 0 ? flames.metric : site.values.findIndex((value) => value > 0)));
  let sorted = columns.find((column) => column.metric === firstMetric) || columns[1];
  let descending = true;
  const filter = html('input', {type: 'search', input: () => refresh()});
  const heading = (column) => html('th', {
    class: column.kind || 'figure',
    scope: 'col',
    'aria-sort': column !== sorted ? 'none' : descending ? 'descending' : 'ascending',
  }, html('button', {class: 'plain', click: () => sortBy(column)}, column.heading));
  const line = (site) => html('tr', {},
      columns.map((column) => html('td', {class: column.kind || 'figure'}, column.cell(site))));
  const list = pagedList(25, (sites) => html('div', {class: 'scroll'}, html('table', {},
      html('thead', {}, html('tr', {}, columns.map(heading))), html('tbody', {}, sites.map(line)))));

  function refresh() {
    const query = filter.value.toLowerCase();
    const order = (a, b) => (a < b ? -1 : Number(a > b)) * (descending ? -1 : 1);
    return list.show(data.sites.filter((site) => site.title.toLowerCase().includes(query))
        .sort((a, b) => order(sorted.value(a), sorted.value(b))));
  }
  function sortBy(column) {
    descending = column === sorted ? !descending : column.kind !== 'name';
    sorted = column;
    refresh().querySelectorAll('th button')[columns.indexOf(column)].focus();
  }
  return section('sites', 'Allocation sites',
      html('div', {class: 'controls'}, html('label', {}, 'Filter ', filter)), refresh());
}

function showReport() {
  const metrics = data.metrics.map((_, i) => i).filter((i) => data.stacks.some((stack) => stack[i] > 0));
  const firstMetric = metrics.includes(data.metric) ? data.metric : metrics[0];
  const flames = new FlameGraph(metrics);
  if (metrics.length > 0) flames.choose(firstMetric);
  const timed = data.processes.filter((process) => process.timeline.length > 0);
  const hasMap = data.page_map.regions.some((region) => region.resident.some((pages) => pages > 0));
  startPage(data.title,
      html('h1', {}, data.verdict),
      html('p', {}, data.capacity),
      html('div', {class: 'columns'}, adviceSection(),
          tableSection('causes', 'Why pages were copied', html('p', {class: 'quiet'}, data.sides))),
      processSection(),
      timed.length > 0 && section('timeline', 'Memory over time', timelines(timed)),
      hasMap && section('map', 'The parent’s heap, page by page', pageMap(data.page_map)),
      metrics.length > 0 && section('flames', 'Flame graph', flames.elements),
      siteSection(flames, firstMetric),
      tableSection('writers', 'Who wrote'),
      tableSection('types', 'Collector types'),
      tableSection('heaps', 'Heaps'),
      tableSection('sizes', 'Allocation sizes'),
      data.notes.length > 0 &&
          section('notes', 'Notes', data.notes.map((note) => html('p', {class: 'quiet'}, note))));
}

showReport();
