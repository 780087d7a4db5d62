// Formats tables, sizes, times and tensors as text for a terminal.
import type { Dimension, Value } from '../api/types.js';
import { elementsOf, toJson } from './json.js';

const SHOWN_ITEMS = 12;

/** Escapes control characters, so that names from a model cannot send commands to the terminal. */
export function printable(line: string): string {
  return line.replace(/\p{Cc}/gu, (c) => `\\x${c.charCodeAt(0).toString(16).padStart(2, '0')}`);
}

/** Indented lines with aligned columns, under a heading. None if there are no rows. */
export function section(heading: string, rows: string[][]): string[] {
  const widths = rows[0]?.map((_, column) =>
    rows.reduce((width, row) => Math.max(width, row[column]?.length ?? 0), 0),
  );
  if (!widths) return [];
  const align = (row: string[]) => row.map((cell, column) => cell.padEnd(widths[column] ?? 0));
  return ['', heading, ...rows.map((row) => `  ${align(row).join('  ')}`.trimEnd())];
}

export function showDims(dims: readonly Dimension[] | null): string {
  return dims ? `[${dims.map((dim) => dim ?? '?').join(', ')}]` : '';
}

export function showBytes(bytes: number): string {
  const power = Math.min(3, Math.floor(Math.log10(bytes || 1) / 3));
  return `${Number((bytes / 1000 ** power).toFixed(1))} ${['bytes', 'kB', 'MB', 'GB'][power]}`;
}

export const showTime = (milliseconds: number) => `${Number(milliseconds.toPrecision(3))} ms`;

function showList<Item>(items: Item[], show: (item: Item) => string): string {
  const more = items.length > SHOWN_ITEMS ? [`… ${items.length - SHOWN_ITEMS} more`] : [];
  return [...items.slice(0, SHOWN_ITEMS).map(show), ...more].join(', ');
}

function showElement(element: unknown): string {
  if (typeof element === 'string') return toJson(element);
  const isFraction = typeof element === 'number' && !Number.isInteger(element);
  return String(isFraction ? Number(element.toPrecision(6)) : element);
}

/** The type, the dims and the first elements. */
export function showValue(value: Value): string {
  if (value === null) return 'none';
  if (Array.isArray(value)) return `(${showList(value, showValue)})`;
  if (value instanceof Map) {
    return `{${showList([...value], (entry) => entry.map(showElement).join(': '))}}`;
  }
  return `${value.type} ${showDims(value.dims)} = ${showList(elementsOf(value), showElement)}`;
}
