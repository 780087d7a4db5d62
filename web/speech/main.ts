import { element, find, onFiles, region } from '../shared/dom.ts';
import { counted, formatTime } from '../shared/format.ts';
import { decodeSound } from '../shared/sound.ts';
import { download, loadModel, once, report, task } from '../shared/status.ts';
import { findSegments, RATE, type Segment, speechProbabilities } from './detect.ts';
import { drawWaveform } from './waveform.ts';

const getModel = once(() => loadModel('silero-vad.onnx'));
const player = element('audio', { controls: true });
const recordButton = region('record');
let recorder: MediaRecorder | undefined;
let stopAt = Infinity;

function segmentButton({ start, end }: Segment): HTMLButtonElement {
  const onclick = () => {
    player.currentTime = start;
    stopAt = end;
    player.play();
  };
  const span = `${start.toFixed(2)} – ${end.toFixed(2)} s`;
  return element('button', { onclick, ariaLabel: `Play ${span}` }, span);
}

function followPlayer(playhead: SVGElement): void {
  for (const name of ['x1', 'x2']) playhead.setAttribute(name, String(player.currentTime));
  if (player.currentTime >= stopAt) player.pause();
  if (player.paused) stopAt = Infinity;
  else requestAnimationFrame(() => followPlayer(playhead));
}

async function analyse(source: Blob | Promise<Blob>, signal: AbortSignal): Promise<string> {
  player.pause();
  region('result').hidden = true;
  const sound = await source;
  const [samples, model] = await Promise.all([decodeSound(sound, RATE), getModel()]);
  signal.throwIfAborted();
  report('Listening…');
  const began = performance.now();
  const probabilities = await speechProbabilities(model, samples, signal);
  const elapsed = performance.now() - began;
  const segments = findSegments(probabilities);

  const playhead = drawWaveform(find('waveform', SVGSVGElement), samples, probabilities, segments);
  region('segments').replaceChildren(...segments.map(segmentButton));
  URL.revokeObjectURL(player.src);
  player.src = URL.createObjectURL(sound);
  player.onplay = () => followPlayer(playhead);
  region('result').hidden = false;
  const duration = formatTime((1000 * samples.length) / RATE);
  return `Found ${counted(segments.length, 'segment')} of speech. ${duration} of sound took ${formatTime(elapsed)}.`;
}

/** Records until the button is pressed again, or another task begins. */
async function record(signal: AbortSignal): Promise<Blob> {
  const stream = await navigator.mediaDevices?.getUserMedia({ audio: true }).catch(() => undefined);
  if (!stream) throw new Error('There is no microphone, or this page may not use it.');
  try {
    signal.throwIfAborted();
    const own = new MediaRecorder(stream);
    recorder = own;
    recordButton.textContent = 'Stop recording';
    report('Recording. Say something, with a pause or two.');
    signal.addEventListener('abort', () => own.stop());
    own.start();
    return await new Promise((resolve) => {
      own.ondataavailable = ({ data }) => resolve(data);
    });
  } finally {
    for (const track of stream.getTracks()) track.stop();
    recordButton.textContent = 'Record';
  }
}

const analyseSample = () =>
  task((signal) =>
    analyse(
      download('speech.wav', signal).then((file) => file.blob()),
      signal,
    ),
  );

region('result').append(player);
region('sample').onclick = analyseSample;
recordButton.onclick = () =>
  recorder?.state === 'recording'
    ? recorder.stop()
    : task((signal) => analyse(record(signal), signal));
onFiles(find('file', HTMLInputElement), ([file]) => task((signal) => analyse(file, signal)));
analyseSample();
