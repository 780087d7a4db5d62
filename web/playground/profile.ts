import type { NodeProfile } from 'linnet-onnx';
import { type Bar, barChart } from '../shared/bars.ts';
import { formatDims, formatTime } from '../shared/format.ts';

const NODES_SHOWN = 8;
const OPERATORS_SHOWN = 12;

const slowest = (bars: Omit<Bar, 'text'>[], count: number): HTMLElement =>
  barChart(
    bars
      .toSorted((a, b) => b.value - a.value)
      .slice(0, count)
      .map((bar) => ({ ...bar, text: formatTime(bar.value) })),
  );

export function nodeChart(profile: NodeProfile[]): HTMLElement {
  const isMixed = profile.some(({ device }) => device === 'gpu');
  const bars = profile.map(({ name, operator, device, kernel, milliseconds, outputs: [dims] }) => ({
    label: name || operator,
    note: [operator, isMixed && device.toUpperCase(), kernel, dims && formatDims(dims)]
      .filter(Boolean)
      .join(' · '),
    value: milliseconds,
  }));
  return slowest(bars, NODES_SHOWN);
}

export function operatorChart(profile: NodeProfile[]): HTMLElement {
  const totals = new Map<string, number>();
  for (const { operator, milliseconds } of profile) {
    totals.set(operator, (totals.get(operator) ?? 0) + milliseconds);
  }
  return slowest(
    [...totals].map(([label, value]) => ({ label, value })),
    OPERATORS_SHOWN,
  );
}
