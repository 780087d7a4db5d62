import { element, find, onFiles, region, shape } from '../shared/dom.ts';
import { counted, formatTime } from '../shared/format.ts';
import { drawNotice } from '../shared/notice.ts';
import { decodePicture, groundFor, newCanvas } from '../shared/pictures.ts';
import { download, loadModel, once, report, task } from '../shared/status.ts';
import type { Box } from './boxes.ts';
import { readPicture } from './read.ts';

/** A drawing has no pixels of its own, so it gets enough for its small print. */
const DRAWING_SIDE = 1200;

const getDetector = once(() => loadModel('ocr-detect.onnx'));
const getRecognizer = once(() => loadModel('ocr-recognize.onnx'));
const getCharacters = once(async () =>
  (await (await download('ocr-characters.txt')).text()).split('\n'),
);
const picture = find('picture', HTMLCanvasElement);
const boxes = find('boxes', SVGSVGElement);

function outline({ x, y, width, height, angle }: Box): SVGElement {
  const [dx, dy] = [width / 2, height / 2];
  return shape('polygon', {
    points: `${-dx},${-dy} ${dx},${-dy} ${dx},${dy} ${-dx},${dy}`,
    transform: `translate(${x} ${y}) rotate(${(angle * 180) / Math.PI})`,
  });
}

function draw(source: OffscreenCanvas): void {
  const { width, height } = source;
  Object.assign(picture, { width, height }).getContext('2d')?.drawImage(source, 0, 0);
  boxes.setAttribute('viewBox', `0 0 ${width} ${height}`);
  region('result').hidden = false;
}

async function readSource(source: ImageBitmapSource, signal: AbortSignal): Promise<string> {
  region('result').hidden = true;
  for (const list of [boxes, region('lines')]) list.replaceChildren();
  const image = await decodePicture(source, DRAWING_SIDE);
  signal.throwIfAborted();
  const ground = groundFor(image);
  const context = newCanvas(image.width, image.height);
  context.fillStyle = ground ?? 'white';
  context.fillRect(0, 0, image.width, image.height);
  context.drawImage(image, 0, 0);
  image.close();
  draw(context.canvas);

  const detector = await getDetector();
  const [recognizer, characters] = await Promise.all([getRecognizer(), getCharacters()]);
  signal.throwIfAborted();
  report('Finding the text…');
  const began = performance.now();
  const { picture: upright, lines } = await readPicture(
    { detector, recognizer, characters },
    context.canvas,
    {
      signal,
      onProgress: (share) => report('Reading…', share),
    },
  );
  signal.throwIfAborted();
  draw(upright);
  boxes.replaceChildren(...lines.map(outline));
  region('lines').replaceChildren(...lines.map(({ text }) => element('li', {}, text)));
  return [
    `Read ${counted(lines.length, 'line')} in ${formatTime(performance.now() - began)}.`,
    ...(upright === context.canvas ? [] : ['The picture was turned upright.']),
    ...(ground ? [`It is transparent, so it was laid on ${ground}.`] : []),
  ].join(' ');
}

const read = (source: ImageBitmapSource) => task((signal) => readSource(source, signal));

region('sample').onclick = () => read(drawNotice());
onFiles(find('file', HTMLInputElement), ([file]) => read(file));
document.addEventListener('paste', ({ clipboardData }) => {
  const [file] = clipboardData?.files ?? [];
  if (file) read(file);
});
read(drawNotice());
