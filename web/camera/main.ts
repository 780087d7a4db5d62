import type { Rectangle } from 'linnet-onnx/image';
import { find, onFiles, region, shape } from '../shared/dom.ts';
import { counted, formatTime } from '../shared/format.ts';
import { decodePicture } from '../shared/pictures.ts';
import { loadModel, once, report, task } from '../shared/status.ts';
import { findFaces, newFrames } from './faces.ts';

const getModel = once(() => loadModel('blazeface.onnx'));
const video = find('video', HTMLVideoElement);
const picture = find('picture', HTMLCanvasElement);
const boxes = find('boxes', SVGSVGElement);

function show(source: HTMLElement, width: number, height: number, faces: Rectangle[]): void {
  for (const each of [video, picture]) each.hidden = each !== source;
  region('stage').classList.toggle('mirrored', source === video);
  boxes.setAttribute('viewBox', `0 0 ${width} ${height}`);
  boxes.replaceChildren(
    ...faces.map(({ x, y, width, height }) => shape('rect', { x, y, width, height })),
  );
  region('result').hidden = false;
}

/** Watches until another task begins, or the camera goes. */
async function watch(signal: AbortSignal): Promise<string> {
  region('result').hidden = true;
  const model = await getModel();
  signal.throwIfAborted();
  report('Waiting for the camera…');
  const stream = await navigator.mediaDevices?.getUserMedia({ video: true }).catch(() => undefined);
  if (!stream) throw new Error('There is no camera, or this page may not use it.');
  try {
    signal.throwIfAborted();
    for (const track of stream.getTracks())
      track.onended = () => task(async () => 'The camera has gone.');
    video.srcObject = stream;
    region('start').textContent = 'Stop the camera';
    region('figures').textContent = '';
    await video.play();
    signal.throwIfAborted();
    show(video, video.videoWidth, video.videoHeight, []);
    report('Watching.', 1);
    let [first, used] = [0, 0];
    for await (const frame of newFrames(video, signal)) {
      const began = performance.now();
      const faces = await findFaces(model, video);
      signal.throwIfAborted();
      first ||= frame;
      show(video, video.videoWidth, video.videoHeight, faces);
      const time = formatTime(performance.now() - began);
      const dropped = counted(frame - first - used++, 'frame');
      region('figures').textContent =
        `${counted(faces.length, 'face')} in ${time} · ${dropped} dropped`;
    }
    return '';
  } finally {
    for (const track of stream.getTracks()) track.stop();
    if (video.srcObject === stream) {
      video.srcObject = null;
      region('start').textContent = 'Start the camera';
      region('result').hidden = true;
    }
  }
}

async function look(file: File, signal: AbortSignal): Promise<string> {
  region('result').hidden = true;
  const [image, model] = await Promise.all([decodePicture(file), getModel()]);
  const began = performance.now();
  const faces = await findFaces(model, image);
  signal.throwIfAborted();
  const { width, height } = image;
  Object.assign(picture, { width, height }).getContext('2d')?.drawImage(image, 0, 0);
  image.close();
  region('figures').textContent = '';
  show(picture, width, height, faces);
  return `Found ${counted(faces.length, 'face')} in ${formatTime(performance.now() - began)}.`;
}

region('start').onclick = () => task(video.srcObject ? async () => 'The camera is off.' : watch);
onFiles(find('file', HTMLInputElement), ([file]) => task((signal) => look(file, signal)));
