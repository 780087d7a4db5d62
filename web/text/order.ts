// Puts the boxes of a page in reading order: down the page, and column by column where there are
// columns. Those are found as in an XY-cut, by gaps that run down through several rows.
import type { Box } from './boxes.ts';

/** A column has a line at least this many times as wide as it is tall. A list of prices does not. */
const PROSE = 3;

/** Adds a box to a row. The words of large print come apart, and their margins share letters. */
function extend(row: Box[], box: Box): Box[] {
  const last = row.at(-1);
  const isLevel = ({ angle, height }: Box) =>
    Math.abs(angle) < 0.15 && height < 1.5 * Math.min(box.height, last?.height ?? 0);
  if (!last || box.x - last.x > (box.width + last.width) / 2 || ![last, box].every(isLevel))
    return [...row, box];
  const [[x, width], [y, height]] = [
    span([last, box], 'x', 'width'),
    span([last, box], 'y', 'height'),
  ];
  return row.with(-1, { x, y, width, height, angle: 0 });
}

function span(boxes: Box[], centre: 'x' | 'y', size: 'width' | 'height'): [number, number] {
  const ends = boxes.flatMap((box) => [box[centre] - box[size] / 2, box[centre] + box[size] / 2]);
  const [start, end] = [Math.min(...ends), Math.max(...ends)];
  return [(start + end) / 2, end - start];
}

function rowsOf(boxes: Box[]): Box[][] {
  const rows: Box[][] = [];
  for (const box of boxes.toSorted((a, b) => a.y - b.y)) {
    const [first] = rows.at(-1) ?? [];
    if (first && box.y - first.y < box.height / 3) rows.at(-1)?.push(box);
    else rows.push([box]);
  }
  return rows.map((row) => row.sort((a, b) => a.x - b.x).reduce(extend, []));
}

/** The boxes from left to right, split wherever a vertical line passes clear of them all. */
function splitAtGaps(boxes: Box[]): Box[][] {
  const reach = ({ width, height, angle }: Box) =>
    (width * Math.abs(Math.cos(angle)) + height * Math.abs(Math.sin(angle))) / 2;
  const groups: Box[][] = [];
  let right = -Infinity;
  for (const box of boxes.toSorted((a, b) => a.x - reach(a) - (b.x - reach(b)))) {
    if (box.x - reach(box) > right) groups.push([]);
    groups.at(-1)?.push(box);
    right = Math.max(right, box.x + reach(box));
  }
  return groups;
}

const isColumn = (boxes: Box[]) =>
  boxes.length > 1 && boxes.some(({ width, height }) => width > PROSE * height);

/** The columns of the longest run of rows, from the first on, that has any. */
function leadingColumns(rows: Box[][]): [rowCount: number, columns: Box[][]] | undefined {
  for (let count = rows.length; count > 1; count--) {
    const columns = splitAtGaps(rows.slice(0, count).flat());
    if (columns.length < 2 || !columns.every(isColumn)) continue;
    // Blocks that only follow one another, such as a letter's addresses, are not side by side.
    const extents = columns.map((column) => span(column, 'y', 'height'));
    const top = Math.max(...extents.map(([centre, size]) => centre - size / 2));
    if (extents.every(([centre, size]) => centre + size / 2 > top)) return [count, columns];
  }
}

export function inReadingOrder(boxes: Box[]): Box[] {
  const rows = rowsOf(boxes);
  const ordered: Box[] = [];
  while (rows.length) {
    const [count, columns] = leadingColumns(rows) ?? [1];
    const taken = rows.splice(0, count).flat();
    ordered.push(...(columns?.flatMap(inReadingOrder) ?? taken));
  }
  return ordered;
}
