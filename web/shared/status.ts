// A page's one line of status: what is going on, how it ended, or what went wrong.
import {
  type AsyncModel,
  type ErrorCode,
  LinnetError,
  load,
  type Progress,
} from 'linnet-onnx/worker';
import { element, find, region } from './dom.ts';
import { formatBytes } from './format.ts';

const PLAIN_WORDS: Record<ErrorCode, string> = {
  FETCH_FAILED: 'A file could not be read',
  INVALID_MODEL: 'That could not be opened',
  UNSUPPORTED: 'Linnet cannot run this model',
  INVALID_INPUT: 'An input does not fit the model',
  RUN_FAILED: 'The model could not run on these values',
  OUT_OF_MEMORY: 'There is not enough memory',
  LIMIT: 'This is too large',
  DISPOSED: 'The model was closed',
};

export function explain(error: unknown): string {
  if (error instanceof LinnetError) return `${PLAIN_WORDS[error.code]}: ${error.message}`;
  return error instanceof Error ? error.message : String(error);
}

function show(state: 'busy' | 'done' | 'failed', text: string, share?: number): void {
  const status = region('status');
  status.dataset.state = state;
  status.replaceChildren(element('span', {}, text));
  if (state !== 'busy') return;
  status.append(element('progress', { ariaLabel: 'Progress', ...(share ? { value: share } : {}) }));
}

// The status sticks to the top of the window, so what takes focus must stop short of it.
new ResizeObserver(() => {
  document.documentElement.style.scrollPaddingTop = `${region('status').offsetHeight + 48}px`;
}).observe(region('status'));

let current = new AbortController();

/** Says what the current task is doing, and perhaps what share of that is done. */
export function report(text: string, share?: number): void {
  if (!current.signal.aborted) show('busy', text, share);
}

/** Runs `work` in place of any earlier task. It resolves to the words that the status ends on. */
export async function task(work: (signal: AbortSignal) => Promise<string>): Promise<void> {
  current.abort();
  const own = new AbortController();
  current = own;
  // The old words stay for now, so that quick tasks do not flicker.
  if (region('status').dataset.state === 'failed') show('busy', 'Working…');
  region('status').dataset.state = 'busy';
  try {
    const outcome = await work(own.signal);
    if (current === own) show('done', outcome);
  } catch (error) {
    if (current === own) show('failed', explain(error));
  } finally {
    own.abort();
  }
}

/** Runs part of a task, which the page's Stop button may end early. Resolves to how it ended. */
export async function stoppable(
  signal: AbortSignal,
  work: (stopped: AbortSignal) => Promise<void>,
): Promise<'Done' | 'Stopped'> {
  const button = find('stop', HTMLButtonElement);
  const pressed = new AbortController();
  Object.assign(button, { disabled: false, onclick: () => pressed.abort() });
  signal.addEventListener('abort', () => Object.assign(button, { disabled: true }));
  try {
    await work(AbortSignal.any([signal, pressed.signal]));
    return 'Done';
  } catch (error) {
    if (pressed.signal.aborted) return 'Stopped';
    throw error;
  }
}

export function reportProgress({ loaded, total }: Progress): void {
  const whole = total ? ` of ${formatBytes(total)}` : '';
  report(`Loading the model: ${formatBytes(loaded)}${whole}`, total ? loaded / total : undefined);
}

/** Keeps the result of `make`, unless it fails: then the next call tries again. */
export function once<Result>(make: () => Promise<Result>): () => Promise<Result> {
  let made: Promise<Result> | undefined;
  return () => {
    made ??= make().catch((error) => {
      made = undefined;
      throw error;
    });
    return made;
  };
}

/** One of the site's own models, in a worker. */
export const loadModel = (file: string): Promise<AsyncModel> =>
  load(`models/${file}`, { onProgress: reportProgress });

/** One of the site's other files. */
export async function download(file: string, signal?: AbortSignal): Promise<Response> {
  const response = await fetch(`models/${file}`, { signal }).catch(() => undefined);
  if (!response?.ok) throw new Error(`${file} could not be downloaded. Check the connection.`);
  return response;
}
