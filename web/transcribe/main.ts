import { Tokenizer } from '@huggingface/tokenizers';
import { chosenDevice, deviceChoice, onDevice } from '../shared/device.ts';
import { element, type Files, find, onFiles, region } from '../shared/dom.ts';
import { Folder, fromJson } from '../shared/folder.ts';
import { formatTime } from '../shared/format.ts';
import { Pace } from '../shared/pace.ts';
import { onRecord } from '../shared/recording.ts';
import { decodeSound } from '../shared/sound.ts';
import { download, loadModel, once, report, stoppable, task } from '../shared/status.ts';
import { clipsOf } from './clips.ts';
import { RATE } from './features.ts';
import { transcribe, type Whisper } from './transcribe.ts';

const folder = new Folder();
const getSpectrogram = once(() => loadModel('spectrogram.onnx'));
let whisper: Whisper | undefined;

async function open(signal: AbortSignal): Promise<string> {
  whisper?.encoder.dispose();
  whisper?.decoder.dispose();
  whisper = undefined;
  region('listen').hidden = true;
  region('transcript').replaceChildren();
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
  whisper = { spectrogram, encoder, decoder, tokenizer };
  region('listen').hidden = false;
  find('source', HTMLDetailsElement).open = false;
  return 'Ready. Choose a recording, make one, or try the sample.';
}

async function listen(source: Blob | Promise<Blob>, signal: AbortSignal): Promise<string> {
  const own = whisper;
  if (!own) throw new Error("Choose the model's files first.");
  region('transcript').replaceChildren();
  const samples = await decodeSound(await source, RATE);
  signal.throwIfAborted();
  const [began, pace] = [performance.now(), new Pace()];
  const ending = await stoppable(signal, async (stopped) => {
    for (const clip of clipsOf(samples)) {
      const share = clip.byteOffset / samples.byteLength;
      const paragraph = region('transcript').appendChild(element('p'));
      report('Listening…', share);
      pace.startPrompt();
      for await (paragraph.textContent of transcribe(own, clip, stopped)) {
        pace.noteToken();
        report(`Writing: ${pace}`, share);
      }
    }
  });
  const time = formatTime(performance.now() - began);
  return `${ending} in ${time}: ${pace}, ${onDevice(own.decoder.device)}.`;
}

function take(files: Files): void {
  const [first] = files;
  if (files.length === 1 && /^(audio|video)\//.test(first.type)) {
    task((signal) => listen(first, signal));
    return;
  }
  folder.add(files);
  task(open);
}

const soundChoice = find('sound', HTMLInputElement);
soundChoice.onchange = () => {
  const [file] = soundChoice.files ?? [];
  soundChoice.value = '';
  if (file) task((signal) => listen(file, signal));
};
onFiles(find('file', HTMLInputElement), take);
deviceChoice.onchange = () => folder.find(/./) && task(open);
region('sample').onclick = () =>
  task(async (signal) => listen(await (await download('speech.wav', signal)).blob(), signal));
onRecord(region('record'), listen);
