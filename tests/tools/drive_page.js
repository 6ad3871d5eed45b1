// Appended to the report of ruby_server(). Uses the page as a reader would, and leaves what it saw
// in the title.
{
  const seen = [];
  const all = (selector) => [...document.querySelectorAll(selector)];
  const texts = (selector) => all(selector).map((node) => node.textContent).join('|');
  const press = (node, key) => node.dispatchEvent(new KeyboardEvent('keydown', {key, bubbles: true}));
  const enter = (node, value, event) => {
    node.value = value;
    node.dispatchEvent(new Event(event));
  };
  const focused = () => document.activeElement.getAttribute('aria-label');

  seen.push(`order ${all('section').map((section) => section.id)}`);
  all('.flames button')[0].focus();
  for (const key of ['ArrowDown', 'ArrowDown', 'ArrowRight']) press(document.activeElement, key);
  seen.push(`walked to ${focused()}`);
  document.activeElement.click();
  seen.push(`zoomed ${document.activeElement.style.width} of ${all('.flames button').length}`);
  press(document.activeElement, 'Escape');
  seen.push(`reset to ${focused()}`);
  enter(all('#flames input')[0], 'CATALOG', 'input');
  seen.push(texts('.matched'));
  enter(all('#flames select')[0], 3, 'change');
  seen.push(texts('.matched'));

  all('#sites th button').find((button) => button.textContent === 'Changed').click();
  seen.push(`sorted ${texts('#sites td button')}`);
  for (let cell = 0; cell < 3; cell++) press(all('.map')[0], 'ArrowRight');
  seen.push(texts('#map .readout'));
  press(all('figure svg')[1], 'End');
  seen.push(`${texts('#timeline .readout')} marks ${texts('#timeline .mark')}`);
  const paper = () => getComputedStyle(document.body).backgroundColor;
  const before = paper();
  all('#theme')[0].click();
  seen.push(`theme changed ${paper() !== before}`);
  document.title = seen.join('\n');
}
