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
  // Only a blob that is clearly long has a direction. One letter can be tall, but not this tall.
  const isLong = xx > 2 * yy || yy > 12 * xx || Math.abs(xy) > 0.4 * (xx + yy);
  const angle = isLong ? Math.atan2(2 * xy, xx - yy) / 2 : 0;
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

/** Clears the map. */
export function findBoxes(map: Float32Array, width: number): Box[] {
  const boxes: Box[] = [];
  for (let at = 0; at < map.length; at++) {
    if (!((map[at] as number) > THRESHOLD)) continue;
    const points = takeBlob(map, width, at);
    if (points.length >= 16) boxes.push(fitBox(points));
  }
  return boxes;
}

/** Whether the centre of `inner` lies in `outer`. */
export function contains({ x, y, width, height, angle }: Box, inner: Box): boolean {
  const [dx, dy, cos, sin] = [inner.x - x, inner.y - y, Math.cos(angle), Math.sin(angle)];
  return Math.abs(dx * cos + dy * sin) < width / 2 && Math.abs(dy * cos - dx * sin) < height / 2;
}
