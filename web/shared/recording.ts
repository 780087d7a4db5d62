import { report, task } from './status.ts';

let recorder: MediaRecorder | undefined;

/** Records until the button is pressed again, or another task begins. */
async function record(button: HTMLElement, signal: AbortSignal): Promise<Blob> {
  const stream = await navigator.mediaDevices?.getUserMedia({ audio: true }).catch(() => undefined);
  if (!stream) throw new Error('There is no microphone, or this page may not use it.');
  try {
    signal.throwIfAborted();
    const own = new MediaRecorder(stream);
    recorder = own;
    button.textContent = 'Stop recording';
    report('Recording. Say something, with a pause or two.');
    signal.addEventListener('abort', () => own.stop());
    own.start();
    return await new Promise((resolve) => {
      own.ondataavailable = ({ data }) => resolve(data);
    });
  } finally {
    for (const track of stream.getTracks()) track.stop();
    button.textContent = 'Record';
  }
}

/** Has `button` start a task that uses a recording, and end that recording. */
export function onRecord(
  button: HTMLElement,
  use: (sound: Promise<Blob>, signal: AbortSignal) => Promise<string>,
): void {
  button.onclick = () =>
    recorder?.state === 'recording'
      ? recorder.stop()
      : task((signal) => use(record(button, signal), signal));
}
