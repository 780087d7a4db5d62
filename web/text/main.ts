import { element, find, onFiles, region, shape } from '../shared/dom.ts';
import { counted, formatTime } from '../shared/format.ts';
import { drawNotice } from '../shared/notice.ts';
import { decodePicture } from '../shared/pictures.ts';
import { download, loadModel, once, report, task } from '../shared/status.ts';
import type { Box } from './boxes.ts';
import { detect, recognize } from './read.ts';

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

async function readPicture(source: ImageBitmapSource, signal: AbortSignal): Promise<string> {
  const image = await decodePicture(source);
  signal.throwIfAborted();
  Object.assign(picture, { width: image.width, height: image.height });
  picture.getContext('2d', { willReadFrequently: true })?.drawImage(image, 0, 0);
  boxes.setAttribute('viewBox', `0 0 ${image.width} ${image.height}`);
  boxes.replaceChildren();
  region('lines').replaceChildren();
  image.close();

  const detector = await getDetector();
  const [recognizer, characters] = await Promise.all([getRecognizer(), getCharacters()]);
  signal.throwIfAborted();
  report('Finding the text…');
  const began = performance.now();
  const found = await detect(detector, picture);
  signal.throwIfAborted();
  for (const [index, box] of found.entries()) {
    report('Reading…', index / found.length);
    const text = await recognize(recognizer, characters, picture, box);
    signal.throwIfAborted();
    if (!text) continue;
    boxes.append(outline(box));
    region('lines').append(element('li', {}, text));
  }
  const lines = counted(boxes.childElementCount, 'line');
  return `Read ${lines} in ${formatTime(performance.now() - began)}.`;
}

const read = (source: ImageBitmapSource) => task((signal) => readPicture(source, signal));

region('sample').onclick = () => read(drawNotice());
onFiles(find('file', HTMLInputElement), ([file]) => read(file));
document.addEventListener('paste', ({ clipboardData }) => {
  const [file] = clipboardData?.files ?? [];
  if (file) read(file);
});
read(drawNotice());
