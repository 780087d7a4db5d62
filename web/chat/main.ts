import { chosenDevice, deviceChoice, onDevice } from '../shared/device.ts';
import { element, find, onFiles, region } from '../shared/dom.ts';
import { Folder } from '../shared/folder.ts';
import { Pace } from '../shared/pace.ts';
import { report, stoppable, task } from '../shared/status.ts';
import { type Message, reply, type Speaker } from './reply.ts';
import { openSpeaker } from './speaker.ts';

const folder = new Folder();
const question = find('question', HTMLInputElement);
let speaker: Speaker | undefined;
let messages: Message[] = [];

function clear(): void {
  messages = [];
  region('messages').replaceChildren();
}

async function open(signal: AbortSignal): Promise<string> {
  speaker?.model.dispose();
  speaker = undefined;
  region('chat').hidden = true;
  report('Loading the model…');
  speaker = await openSpeaker(folder, chosenDevice(), signal);
  region('chat').hidden = false;
  find('source', HTMLDetailsElement).open = false;
  question.focus();
  return speaker.template
    ? 'Ready. Say something.'
    : 'Ready. This model came with no chat template, so it continues your text.';
}

async function answer(own: Speaker, signal: AbortSignal): Promise<string> {
  const asked: Message = { role: 'user', content: question.value };
  const given: Message = { role: 'assistant', content: '' };
  const history = [...messages, asked];
  const bubble = element('p', { className: given.role });
  const bubbles = [element('p', { className: asked.role }, asked.content), bubble];
  messages = [...history, given];
  region('messages').append(...bubbles);
  question.value = '';
  report('Reading…');

  const pace = new Pace();
  try {
    const ending = await stoppable(signal, async (stopped) => {
      for await (given.content of reply(own, history, stopped)) {
        pace.noteToken();
        bubble.textContent = given.content;
        region('messages').scrollTop = region('messages').scrollHeight;
        report(`Writing: ${pace}`);
      }
    });
    return `${ending}: ${pace}, ${onDevice(own.model.device)}.`;
  } catch (error) {
    // A turn that failed is taken back, so that it can be changed and sent again.
    if (!signal.aborted) {
      messages = history.slice(0, -1);
      for (const each of bubbles) each.remove();
      question.value ||= asked.content;
    }
    throw error;
  }
}

onFiles(find('file', HTMLInputElement), (files) => {
  folder.add(files);
  clear();
  task(open);
});
deviceChoice.onchange = () => folder.find(/./) && task(open);
region('form').onsubmit = (event) => {
  event.preventDefault();
  task((signal) => answer(speaker as Speaker, signal));
};
region('clear').onclick = () =>
  task(async () => {
    clear();
    return 'Ready. Say something.';
  });
