// From the detector's map of probabilities to a box around each line of text.

/** Turned about its centre, (x, y), by `angle` radians. */
export interface Box {
  x: number;
  y: number;
  width: number;
  height: number;
  angle: number;
}

type Point = [x: number, y: number];

const THRESHOLD = 0.3;
const GROWTH = 1.6; // the detector marks only the core of a line

/** Collects the marked pixels that touch `seed`, and clears them from the map. */
function takeBlob(map: Float32Array, width: number, seed: number): Point[] {
  const points: Point[] = [];
  for (let pending = [seed], at = pending.pop(); at !== undefined; at = pending.pop()) {
    if (!((map[at] ?? 0) > THRESHOLD)) continue;
    map[at] = 0;
    const x = at % width;
    points.push([x + 0.5, (at - x) / width + 0.5]);
    pending.push(at - width, at + width, x ? at - 1 : at, x + 1 < width ? at + 1 : at);
  }
  return points;
}

function fitBox(points: Point[]): Box {
  const mean = (of: (point: Point) => number) =>
    points.reduce((sum, point) => sum + of(point), 0) / points.length;
  const [x, y] = [mean(([px]) => px), mean(([, py]) => py)];
  const [xx, yy] = [mean(([px]) => (px - x) ** 2), mean(([, py]) => (py - y) ** 2)];
  const xy = mean(([px, py]) => (px - x) * (py - y));
  // Only a blob that is clearly long has a direction.
  const angle = xx > 2 * yy ? Math.atan2(2 * xy, xx - yy) / 2 : 0;
  const extent = (cos: number, sin: number) =>
    1 +
    2 *
      points.reduce(
        (most, [px, py]) => Math.max(most, Math.abs((px - x) * cos + (py - y) * sin)),
        0,
      );
  const width = extent(Math.cos(angle), Math.sin(angle));
  const height = extent(-Math.sin(angle), Math.cos(angle));
  const margin = (GROWTH * width * height) / (width + height);
  return { x, y, width: width + margin, height: height + margin, angle };
}

/** In reading order. Clears the map. */
export function findBoxes(map: Float32Array, width: number): Box[] {
  const boxes: Box[] = [];
  map.forEach((probability, at) => {
    const points = probability > THRESHOLD ? takeBlob(map, width, at) : [];
    if (points.length >= 16) boxes.push(fitBox(points));
  });
  const rows: Box[][] = [];
  for (const box of boxes.sort((a, b) => a.y - b.y)) {
    const [first] = rows.at(-1) ?? [];
    if (first && box.y - first.y < box.height / 3) rows.at(-1)?.push(box);
    else rows.push([box]);
  }
  return rows.flatMap((row) => row.sort((a, b) => a.x - b.x));
}
