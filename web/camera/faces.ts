// const model = await load('blazeface.onnx');
// for await (const _ of newFrames(video, signal)) draw(await findFaces(model, video));
import { fromImage, type Picture, type Rectangle } from 'linnet-onnx/image';
import type { AsyncModel, Tensor } from 'linnet-onnx/worker';

const SIZE = 256;
const LEAST_LOGIT = 0.5; // a probability of 62%

/** The model's two grids. Each anchor of a cell has a score, and 16 numbers that start with a box. */
const GRIDS = [
  { cells: 16, anchors: 2, scores: 'Identity:0', boxes: 'Identity_2:0' },
  { cells: 8, anchors: 6, scores: 'Identity_1:0', boxes: 'Identity_3:0' },
];

const holdsCentre = (a: Rectangle, b: Rectangle) =>
  Math.abs(2 * (a.x - b.x) + a.width - b.width) < a.width &&
  Math.abs(2 * (a.y - b.y) + a.height - b.height) < a.height;

/** In the picture's own pixels. */
export async function findFaces(model: AsyncModel, picture: Picture): Promise<Rectangle[]> {
  const input = fromImage(picture, {
    dims: [1, SIZE, SIZE, 3],
    fit: 'contain',
    mean: 0.5,
    std: 0.5,
  });
  const outputs = await model.run({ 'input:0': input });
  const valuesOf = (name: string) => (outputs[name] as Tensor<'float32'>).data;
  const { region } = input;
  const [across, down] = [region.width / SIZE, region.height / SIZE];

  const candidates = GRIDS.flatMap(({ cells, anchors, scores, boxes }) =>
    [...valuesOf(scores)].flatMap((logit, index) => {
      if (!(logit > LEAST_LOGIT)) return [];
      const [dx = 0, dy = 0, width = 0, height = 0] = valuesOf(boxes).subarray(16 * index);
      const cell = Math.floor(index / anchors);
      const x = ((cell % cells) + 0.5) * (SIZE / cells) + dx - width / 2;
      const y = (Math.floor(cell / cells) + 0.5) * (SIZE / cells) + dy - height / 2;
      const size = { width: across * width, height: down * height };
      return { logit, x: region.x + across * x, y: region.y + down * y, ...size };
    }),
  );

  // Several anchors see each face. The surest one stays.
  const faces: Rectangle[] = [];
  for (const box of candidates.sort((a, b) => b.logit - a.logit)) {
    if (!faces.some((face) => holdsCentre(face, box))) faces.push(box);
  }
  return faces;
}

/** Yields how many frames have been shown. Those that pass while the caller works are dropped. */
export async function* newFrames(video: HTMLVideoElement, signal: AbortSignal) {
  let wake = (_?: VideoFrameCallbackMetadata) => {};
  signal.addEventListener('abort', () => wake());
  while (!signal.aborted) {
    const frame = await new Promise<VideoFrameCallbackMetadata | undefined>((resolve) => {
      wake = resolve;
      video.requestVideoFrameCallback((_, metadata) => resolve(metadata));
    });
    if (frame) yield frame.presentedFrames;
  }
}
