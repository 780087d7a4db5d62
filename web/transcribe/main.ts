import { Tokenizer } from '@huggingface/tokenizers';
import { chosenDevice, deviceChoice, onDevice } from '../shared/device.ts';
import { element, type Files, find, onFiles, region } from '../shared/dom.ts';
import { Folder, fromJson, refuseStrays } from '../shared/folder.ts';
import { formatTime } from '../shared/format.ts';
import { Pace } from '../shared/pace.ts';
import { onRecord } from '../shared/recording.ts';
import { decodeSound } from '../shared/sound.ts';
import { download, loadModel, once, report, stoppable, task } from '../shared/status.ts';
import { clipsOf } from './clips.ts';
import { RATE } from './features.ts';
import type { Segment } from './timestamps.ts';
import { languagesOf, type Transcript, transcribe, type Whisper } from './transcribe.ts';

const folder = new Folder();
const getSpectrogram = once(() => loadModel('spectrogram.onnx'));
const languageChoice = find('language', HTMLSelectElement);
const detecting = element('option', { value: '' });
let whisper: Whisper | undefined;
/** It is transcribed again when the language changes. */
let lastSound: Blob | undefined;

/** A tenth of a second holds no word. */
const SHORTEST_CLIP = RATE / 10;

const isSound = ({ name, type }: File) =>
  /^(audio|video)\//.test(type) || /\.(wav|mp3|m4a|ogg|opus|flac|webm)$/i.test(name);

/** The model in use and its transcript stay until the new one has loaded. */
async function open(signal: AbortSignal): Promise<string> {
  report('Loading the model…');
  const files = folder.need({
    encoder: [/encoder.*\.onnx$/i, 'encoder_model.onnx'],
    decoder: [/decoder.*merged.*\.onnx$/i, 'decoder_model_merged.onnx'],
    tokenizer: [/^tokenizer(?!_config).*\.json$/i, 'tokenizer.json'],
  });
  const tokenizer = await fromJson(files.tokenizer, (json) => new Tokenizer(json, {}));
  if (tokenizer.token_to_id('<|startoftranscript|>') === undefined) {
    throw new Error(`${files.tokenizer.name} is not Whisper's.`);
  }
  const spectrogram = await getSpectrogram();
  const encoder = await folder.load(files.encoder, chosenDevice(), signal);
  const decoder = await folder.load(files.decoder, encoder.device, signal).catch((error) => {
    encoder.dispose();
    throw error;
  });
  whisper?.encoder.dispose();
  whisper?.decoder.dispose();
  whisper = { spectrogram, encoder, decoder, tokenizer };
  offerLanguages(languagesOf(tokenizer));
  region('listen').hidden = false;
  find('source', HTMLDetailsElement).open = false;
  return 'Ready. Choose a recording, make one, or try the sample.';
}

const nameOf = (code: string) => new Intl.DisplayNames('en', { type: 'language' }).of(code) ?? code;

function offerLanguages(codes: string[]): void {
  const { value } = languageChoice;
  const sorted = codes.toSorted((a, b) => nameOf(a).localeCompare(nameOf(b)));
  const choices = sorted.map((code) =>
    element('option', { value: code, selected: code === value }, nameOf(code)),
  );
  detecting.text = codes.length ? 'Detect' : 'English';
  languageChoice.replaceChildren(detecting, ...choices);
}

const clock = (seconds: number) =>
  `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, '0')}`;

function paragraphsOf(segments: Segment[], offset: number): HTMLElement[] {
  return segments.map(({ start, end, text }) => {
    const times = `${clock(offset + start)}–${end === undefined ? '' : clock(offset + end)}`;
    const time = element('time', { dateTime: `PT${(offset + start).toFixed(2)}S` }, times);
    return element('p', {}, time, ' ', element('span', {}, text));
  });
}

async function listen(source: Blob | Promise<Blob>, signal: AbortSignal): Promise<string> {
  const own = whisper;
  if (!own) throw new Error("Choose the model's files first.");
  const sound = await source;
  const samples = await decodeSound(sound, RATE);
  signal.throwIfAborted();
  lastSound = sound;
  region('transcript').replaceChildren();
  const [began, pace] = [performance.now(), new Pace()];
  const written: HTMLElement[] = [];
  // The language of the first speech holds for the rest.
  let language = languageChoice.value || undefined;
  const ending = await stoppable(signal, async (stopped) => {
    for (let start = 0; samples.length - start > SHORTEST_CLIP; ) {
      const clip: Float32Array = clipsOf(samples.subarray(start)).next().value;
      const [share, offset] = [start / samples.length, start / RATE];
      const show = ({ segments }: Transcript) =>
        region('transcript').replaceChildren(...written, ...paragraphsOf(segments, offset));
      report('Listening…', share);
      pace.startPrompt();
      const transcript = await transcribe(own, clip, language, stopped, (soFar) => {
        pace.noteToken();
        show(soFar);
        report(`Writing: ${pace}`, share);
      });
      show(transcript);
      written.push(...paragraphsOf(transcript.segments, offset));
      if (written.length) language ??= transcript.language;
      if (language && !languageChoice.value) detecting.text = `Detect: ${nameOf(language)}`;
      start += transcript.resumeAt ? Math.round(transcript.resumeAt * RATE) : clip.length;
    }
  });
  if (ending === 'Done' && !written.length) return 'No speech was heard.';
  const time = formatTime(performance.now() - began);
  const heard = language ? ` The language is ${nameOf(language)}.` : '';
  return `${ending} in ${time}: ${pace}, ${onDevice(own.decoder.device)}.${heard}`;
}

async function take(files: Files, signal: AbortSignal): Promise<string> {
  if (files.every(isSound)) {
    if (files.length > 1) throw new Error('Choose one recording at a time.');
    return listen(files[0], signal);
  }
  if (whisper) refuseStrays(files, /^tokenizer.*\.json$/i);
  folder.add(files);
  return open(signal);
}

const soundChoice = find('sound', HTMLInputElement);
soundChoice.onchange = () => {
  const [file] = soundChoice.files ?? [];
  soundChoice.value = '';
  if (file) task((signal) => listen(file, signal));
};
onFiles(find('file', HTMLInputElement), (files) => task((signal) => take(files, signal)));
languageChoice.onchange = () => {
  const sound = lastSound;
  if (sound) task((signal) => listen(sound, signal));
};
deviceChoice.onchange = () => folder.find(/./) && task(open);
region('sample').onclick = () =>
  task(async (signal) => listen(await (await download('speech.wav', signal)).blob(), signal));
onRecord(region('record'), listen);
