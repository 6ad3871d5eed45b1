// A flame graph that zooms and searches. Its tree is grown only where a frame is wide enough to
// see, so the number of stacks hardly matters.
/* global data, html, formatShare, formatFigure */
/* exported FlameGraph */

const FLAME_ROW = 20;
const NARROWEST_FLAME = 1 / 400;
const MOST_FLAMES = 4000;

/** A stack in `data.stacks` is one value for each metric, then indexes into `data.names`. */
const FIRST_FRAME = data.metrics.length;

class Flame {
  constructor(name, parent) {
    this.name = name;
    this.parent = parent;
    this.depth = parent ? parent.depth + 1 : 0;
    this.stacks = [];
    this.value = 0;
  }

  add(stack, metric) {
    this.stacks.push(stack);
    this.value += stack[metric];
  }

  callees(metric) {
    if (this.children) return this.children;
    const byName = new Map();
    for (const stack of this.stacks) {
      const name = stack[FIRST_FRAME + this.depth];
      if (name === undefined) continue;
      if (!byName.has(name)) byName.set(name, new Flame(data.names[name], this));
      byName.get(name).add(stack, metric);
    }
    this.children = [...byName.values()].sort((a, b) => b.value - a.value);
    return this.children;
  }
}

function flameHue(name) {
  let hash = 0;
  for (let i = 0; i < name.length; i++) hash = (hash * 31 + name.charCodeAt(i)) % 997;
  return name.startsWith('[') ? 205 : 14 + hash % 36;
}

class FlameGraph {
  constructor(metrics) {
    this.search = html('input', {type: 'search', input: () => this.draw()});
    this.matched = html('span', {class: 'quiet matched', 'aria-live': 'polite'});
    this.readout = html('p', {class: 'readout'}, 'Click or Enter zooms, arrows move, Escape resets.');
    this.area = html('div', {class: 'flames', keydown: (event) => this.press(event)});
    this.choice = html('select', {change: () => this.choose(Number(this.choice.value))},
        metrics.map((i) => html('option', {value: i}, data.metrics[i].meaning)));
    this.elements = [
      html('div', {class: 'controls'}, html('label', {}, 'Metric ', this.choice),
          html('label', {}, 'Search ', this.search),
          html('button', {click: () => this.zoomTo(this.root)}, 'Reset zoom'), this.matched),
      this.readout, this.area,
    ];
  }

  choose(metric) {
    this.metric = metric;
    this.choice.value = metric;
    this.root = new Flame('all', null);
    for (const stack of data.stacks) {
      if (stack[metric] > 0) this.root.add(stack, metric);
    }
    this.zoomed = this.root;
    this.draw();
  }

  find(text, metric) {
    this.search.value = text;
    this.choose(metric);
    this.search.focus();
  }

  zoomTo(flame) {
    this.zoomed = flame;
    this.draw();
    this.buttons.get(flame).focus();
  }

  describe(flame) {
    return `${flame.name}: ${formatFigure(this.metric, flame.value)} ` +
        `(${formatShare(flame.value, this.root.value)})`;
  }

  addButton(flame, left, width) {
    const isMatch = this.query && flame.name.toLowerCase().includes(this.query);
    const explain = () => {
      this.readout.textContent = this.describe(flame);
    };
    const button = html('button', {
      class: isMatch ? 'match' : flame.depth < this.zoomed.depth ? 'above' : '',
      style: `left:${left * 100}%;width:${width * 100}%;top:${flame.depth * FLAME_ROW}px;` +
          `--hue:${flameHue(flame.name)}`,
      tabindex: flame === this.zoomed ? 0 : -1,
      'aria-label': this.describe(flame),
      click: () => this.zoomTo(flame),
      focus: explain,
      pointerenter: explain,
    }, width > 0.02 && flame.name);
    this.buttons.set(flame, button);
    this.area.append(button);
  }

  draw() {
    this.query = this.search.value.toLowerCase();
    this.buttons = new Map();
    this.area.replaceChildren();
    for (let flame = this.zoomed.parent; flame; flame = flame.parent) this.addButton(flame, 0, 1);
    const queue = [[this.zoomed, 0]];
    for (const [flame, left] of queue) {
      this.addButton(flame, left, flame.value / this.zoomed.value);
      let next = left;
      for (const callee of flame.callees(this.metric)) {
        const width = callee.value / this.zoomed.value;
        if (width < NARROWEST_FLAME || queue.length >= MOST_FLAMES) break;
        queue.push([callee, next]);
        next += width;
      }
    }
    this.area.style.height = `${(queue[queue.length - 1][0].depth + 1) * FLAME_ROW}px`;
    this.matched.textContent = this.query && this.describeMatches();
  }

  describeMatches() {
    const matches = data.names.map((name) => name.toLowerCase().includes(this.query));
    const value = this.root.stacks
        .filter((stack) => stack.some((name, i) => i >= FIRST_FRAME && matches[name]))
        .reduce((sum, stack) => sum + stack[this.metric], 0);
    return this.describe({name: 'Matched', value});
  }

  press(event) {
    const [flame] = [...this.buttons].find(([, button]) => button === event.target);
    const row = [...this.buttons.keys()].filter((other) => other.depth === flame.depth);
    const moves = {
      ArrowUp: flame.parent,
      ArrowDown: flame.callees(this.metric).find((callee) => this.buttons.has(callee)),
      ArrowLeft: row[row.indexOf(flame) - 1],
      ArrowRight: row[row.indexOf(flame) + 1],
    };
    if (event.key === 'Escape') this.zoomTo(this.root);
    if (event.key in moves) event.preventDefault();
    if (moves[event.key]) this.buttons.get(moves[event.key]).focus();
  }
}
