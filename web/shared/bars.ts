import { element } from './dom.ts';

export interface Bar {
  label: string;
  note?: string;
  value: number;
  text: string;
  muted?: boolean;
}

/** A bar chart that is also a readable list. The longest bar stands for `full`. */
export function barChart(
  bars: Bar[],
  full = Math.max(...bars.map(({ value }) => value)),
): HTMLElement {
  const rows = bars.map(({ label, note, value, text, muted }) => {
    const fill = element('span', { className: muted ? 'fill muted' : 'fill' });
    fill.style.width = `${full > 0 ? (100 * Math.max(value, 0)) / full : 0}%`;
    return element(
      'li',
      {},
      element(
        'span',
        { className: 'label' },
        label,
        ...(note ? [' ', element('small', {}, note)] : []),
      ),
      element('span', { className: 'track' }, fill),
      element('span', { className: 'amount' }, text),
    );
  });
  return element('ol', { className: 'bars' }, ...rows);
}
