import { LinnetError } from 'linnet-onnx/worker';
import { chosenDevice, deviceChoice, onDevice } from '../shared/device.ts';
import { element, type Files, find, onFiles, region } from '../shared/dom.ts';
import { Folder, refuseStrays } from '../shared/folder.ts';
import { Pace } from '../shared/pace.ts';
import { decodePicture } from '../shared/pictures.ts';
import { report, stoppable, task } from '../shared/status.ts';
import { see } from './picture.ts';
import { type Message, MOST_TOKENS, reply, type Speaker } from './reply.ts';
import { closeSpeaker, openSpeaker } from './speaker.ts';

const folder = new Folder();
const question = find('question', HTMLInputElement);
const pictureChoice = find('picture', HTMLInputElement);
let speaker: Speaker | undefined;
let messages: Message[] = [];
/** It goes with the next message. */
let attached: ImageBitmap | undefined;

function thumbnail(picture: ImageBitmap): HTMLCanvasElement {
  const scale = Math.min(1, 320 / Math.max(picture.width, picture.height));
  const [width, height] = [Math.ceil(picture.width * scale), Math.ceil(picture.height * scale)];
  const canvas = element('canvas', { width, height, role: 'img', ariaLabel: 'Your picture' });
  canvas.getContext('2d')?.drawImage(picture, 0, 0, width, height);
  return canvas;
}

function attach(picture: ImageBitmap | undefined): void {
  attached = picture;
  region('attached').replaceChildren(...(picture ? [thumbnail(picture)] : []));
}

function clear(): void {
  messages = [];
  attach(undefined);
  region('messages').replaceChildren();
}

/** The model in use and its chat stay until the new one has loaded. */
async function open(signal: AbortSignal, keepsChat: boolean): Promise<string> {
  report('Loading the model…');
  const opened = await openSpeaker(folder, chosenDevice(), signal);
  closeSpeaker(speaker);
  speaker = opened;
  if (!keepsChat) clear();
  region('chat').hidden = false;
  region('seeing').hidden = !speaker.eyes;
  find('source', HTMLDetailsElement).open = false;
  question.focus();
  return speaker.template
    ? 'Ready. Say something.'
    : 'Ready. This model came with no chat template, so it continues your text.';
}

/** Keeps the newest words and the buttons in view, unless the visitor has scrolled away from them. */
function following(change: () => void, always = false): void {
  const [log, form] = [region('messages'), region('form')];
  const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 8;
  const { top, bottom } = form.getBoundingClientRect();
  change();
  if (always || isAtEnd) log.scrollTop = log.scrollHeight;
  if (always || (top > 0 && bottom < innerHeight + 1)) form.scrollIntoView({ block: 'nearest' });
}

async function answer(own: Speaker, signal: AbortSignal): Promise<string> {
  const picture = attached;
  const asked: Message = { role: 'user', content: question.value };
  const given: Message = { role: 'assistant', content: '' };
  const history = [...messages, asked];
  const bubble = element('p', { className: given.role });
  const parts = [...(picture ? [thumbnail(picture)] : []), asked.content];
  const bubbles = [element('p', { className: asked.role }, ...parts), bubble];
  messages = [...history, given];
  question.value = '';
  attach(undefined);
  report('Reading…');
  following(() => region('messages').append(...bubbles), true);

  const pace = new Pace();
  const end = (ending: string) => `${ending}: ${pace}, ${onDevice(own.model.device)}.`;
  try {
    const ending = await stoppable(signal, async (stopped) => {
      if (picture && own.eyes) asked.picture = await see(own.eyes, own.tokenizer, picture, stopped);
      for await (given.content of reply(own, history, stopped)) {
        pace.noteToken();
        following(() => {
          bubble.textContent = given.content;
          report(`Writing: ${pace}`);
        });
      }
    });
    return end(pace.tokens < MOST_TOKENS ? ending : 'The answer was cut at the limit');
  } catch (error) {
    if (pace.tokens && error instanceof LinnetError && error.code === 'LIMIT') {
      return end("The answer was cut at the end of the model's context");
    }
    // A turn that failed is taken back, so that it can be changed and sent again.
    if (!signal.aborted) {
      messages = history.slice(0, -1);
      for (const each of bubbles) each.remove();
      question.value ||= asked.content;
      attach(attached ?? picture);
    }
    throw error;
  }
}

async function takePicture(file: File): Promise<string> {
  if (!speaker?.eyes) throw new Error('Only a model with a vision encoder can be shown a picture.');
  attach(await decodePicture(file));
  return 'Ready. Ask about the picture.';
}

async function take(files: Files, signal: AbortSignal): Promise<string> {
  if (files.length === 1 && files[0].type.startsWith('image/')) return takePicture(files[0]);
  if (speaker) refuseStrays(files, /^(tokenizer|preprocessor_config|chat_template)|\.jinja$/i);
  folder.add(files);
  return open(signal, false);
}

onFiles(find('file', HTMLInputElement), (files) => task((signal) => take(files, signal)));
pictureChoice.onchange = () => {
  const [file] = pictureChoice.files ?? [];
  pictureChoice.value = '';
  if (file) task(() => takePicture(file));
};
deviceChoice.onchange = () => folder.find(/./) && task((signal) => open(signal, true));
region('form').onsubmit = (event) => {
  event.preventDefault();
  task((signal) => answer(speaker as Speaker, signal));
};
region('clear').onclick = () =>
  task(async () => {
    clear();
    return 'Ready. Say something.';
  });
