// What `fromImage` should give, computed one element at a time.

/** Red rises to the right, green downwards, and blue along both, so that any shift shows. */
export function gradient(width, height) {
  const colourAt = (x, y) => [
    (255 * x) / width,
    (255 * y) / height,
    200 - (100 * x) / width - (80 * y) / height,
  ];
  const data = new Uint8ClampedArray(4 * width * height);
  for (let at = 0; at < width * height; at++) {
    data.set([...colourAt((at % width) + 0.5, Math.floor(at / width) + 0.5), 255], 4 * at);
  }
  return { pixels: { data, width, height }, colourAt };
}

export const BAR = [9, 99, 199];

/** Each fit and layout, shrinking and enlarging, for a wide picture and a tall one. */
export const CASES = [
  [120, 60],
  [60, 120],
].flatMap((picture) =>
  [
    [40, 40],
    [160, 240],
  ].flatMap(([height, width]) =>
    ['stretch', 'cover', 'contain'].flatMap((fit) =>
      [
        [1, 3, height, width],
        [1, height, width, 3],
      ].map((dims) => ({ picture, height, width, options: { dims, fit, padding: BAR } })),
    ),
  ),
);

/** The region, and the bytes in the tensor's order. Any filter leaves a gradient as it is. */
export function expected({ picture: [across, down], height, width, options: { dims, fit } }) {
  const scale = Math[fit === 'cover' ? 'max' : 'min'](width / across, height / down);
  const [spanX, spanY] = fit === 'stretch' ? [across, down] : [width / scale, height / scale];
  const region = { x: (across - spanX) / 2, y: (down - spanY) / 2, width: spanX, height: spanY };
  const { colourAt } = gradient(across, down);
  const bytes = [];
  for (let row = 0; row < height; row++) {
    for (let column = 0; column < width; column++) {
      const x = region.x + ((column + 0.5) * spanX) / width;
      const y = region.y + ((row + 0.5) * spanY) / height;
      const isInside = x > 0 && x < across && y > 0 && y < down;
      (isInside ? colourAt(x, y) : BAR).forEach((byte, channel) => {
        const pixel = row * width + column;
        bytes[dims[1] === 3 ? channel * width * height + pixel : 3 * pixel + channel] = byte;
      });
    }
  }
  return { region, bytes };
}

/** A list of what is wrong with a result. Filters differ at the edges, by under half a pixel. */
export function faultsOf(testCase, { dims, data, region }) {
  const wanted = expected(testCase);
  const errors = wanted.bytes.map((byte, index) => Math.abs(255 * data[index] - byte));
  const faults = {
    dims: `${dims}` !== `${testCase.options.dims}` || data.length !== errors.length,
    region: Object.entries(wanted.region).some(
      ([key, value]) => !(Math.abs(region[key] - value) < 1e-9),
    ),
    'worst error': !errors.every((error) => error < 3),
    'mean error': errors.reduce((sum, error) => sum + error) / errors.length > 0.75,
  };
  return Object.keys(faults)
    .filter((key) => faults[key])
    .map((key) => `${key} of ${JSON.stringify(testCase)}`);
}
