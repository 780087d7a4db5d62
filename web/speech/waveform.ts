import { shape } from '../shared/dom.ts';
import { FRAME, RATE, type Segment } from './detect.ts';

const COLUMNS = 800;
const HEIGHT = 2.8;
/** Where probabilities of 1 and 0 are drawn, in a lane below the sound. */
const [CERTAIN, IMPOSSIBLE] = [1.05, 1.7];

/** The largest size in each of at most COLUMNS stretches, as [x, size] with x in seconds. */
function peaks(values: Float32Array, secondsEach: number): [number, number][] {
  const width = Math.ceil(values.length / COLUMNS);
  return Array.from({ length: Math.ceil(values.length / (width || 1)) }, (_, column) => {
    const stretch = values.subarray(column * width, (column + 1) * width);
    const size = stretch.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
    return [(column + 0.5) * width * secondsEach, size];
  });
}

/** Draws with x in seconds, the sound about y = 0. Returns a line to mark the playing position with. */
export function drawWaveform(
  chart: SVGSVGElement,
  samples: Float32Array,
  probabilities: Float32Array,
  segments: Segment[],
): SVGElement {
  const sound = peaks(samples, 1 / RATE);
  const scale = 0.9 / Math.max(...sound.map(([, size]) => size), 0.01);
  const outline = [
    ...sound.map(([x, size]) => `${x},${-size * scale}`),
    ...sound.map(([x, size]) => `${x},${size * scale}`).reverse(),
  ];
  const certainty = peaks(probabilities, FRAME / RATE).map(
    ([x, p]) => `${x},${IMPOSSIBLE + (CERTAIN - IMPOSSIBLE) * p}`,
  );
  const playhead = shape('line', { x1: -1, x2: -1, y1: -1, y2: HEIGHT - 1 });
  chart.setAttribute('viewBox', `0 -1 ${samples.length / RATE} ${HEIGHT}`);
  chart.replaceChildren(
    ...segments.map(({ start, end }) =>
      shape('rect', { x: start, width: end - start, y: -1, height: HEIGHT }),
    ),
    shape('path', { class: 'sound', d: `M0,0 ${outline.join(' ')}` }),
    shape('path', { class: 'probability', d: `M0,${IMPOSSIBLE} ${certainty.join(' ')}` }),
    playhead,
  );
  return playhead;
}
