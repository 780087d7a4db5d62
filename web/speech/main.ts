import { element, find, onFiles, region } from '../shared/dom.ts';
import { counted, formatTime } from '../shared/format.ts';
import { onRecord } from '../shared/recording.ts';
import { decodeSound } from '../shared/sound.ts';
import { download, loadModel, once, report, task } from '../shared/status.ts';
import { findSegments, RATE, type Segment, speechProbabilities } from './detect.ts';
import { drawWaveform } from './waveform.ts';

/** The model is sure of speech only once it has heard some, so playing starts earlier, in seconds. */
const LEAD_IN = 0.3;

const getModel = once(() => loadModel('silero-vad.onnx'));
const player = element('audio', { controls: true });
let stopAt = Infinity;

function segmentButton({ start, end }: Segment, index: number, all: Segment[]): HTMLButtonElement {
  const onclick = () => {
    player.currentTime = Math.max(start - LEAD_IN, all[index - 1]?.end ?? 0);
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

const analyseSample = () =>
  task((signal) =>
    analyse(
      download('speech.wav', signal).then((file) => file.blob()),
      signal,
    ),
  );

region('result').append(player);
region('sample').onclick = analyseSample;
onRecord(region('record'), analyse);
onFiles(find('file', HTMLInputElement), ([file]) => task((signal) => analyse(file, signal)));
analyseSample();
