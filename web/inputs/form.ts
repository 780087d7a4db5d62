// The form that sets all of a model's inputs, which Race and Playground share.
import { type Feeds, LinnetError, type ValueInfo } from 'linnet-onnx/worker';
import { formatDims } from '../shared/format.ts';
import { explain, report } from '../shared/status.ts';
import type { Symbols } from './dims.ts';
import { type InputEditor, inputEditor } from './editor.ts';
import { isFlat, makeFeed } from './feeds.ts';
import { guess, type Sample } from './presets.ts';

const MOST_SUSPECTS = 8;

const isEdited = ({ first, settings }: InputEditor) =>
  JSON.stringify(settings()) !== JSON.stringify(first);
const bringsDims = ({ view }: InputEditor) =>
  /Typed|npy/.test(view.querySelector('select')?.value ?? '');

/** Leads the visitor to an input. */
function point({ view }: InputEditor): void {
  view.classList.add('at-fault');
  view.closest('details')?.setAttribute('open', '');
  (
    view.querySelector<HTMLElement>('label:not([hidden]) input') ?? view.querySelector('select')
  )?.focus();
}

export class InputForm {
  #inputs: ValueInfo[];
  #editors: InputEditor[];
  #isGuessed: boolean;
  #feeds: Feeds = {};
  /** What was decided for the visitor in the last `read`, as sentences. */
  remarks: string[] = [];

  constructor(place: HTMLElement, inputs: ValueInfo[], sample?: Sample) {
    const symbols: Symbols = new Map();
    this.#inputs = inputs;
    this.#isGuessed = !sample && inputs.length > 0;
    this.#editors = inputs.map((input) =>
      inputEditor(input, { ...guess(input, inputs), ...sample?.presets[input.name] }, symbols),
    );
    place.replaceChildren(...this.#editors.map(({ view }) => view));
  }

  /** Whether all the values are still the page's own guesses. */
  get isGuessed(): boolean {
    return this.#isGuessed && !this.#editors.some(isEdited);
  }

  /** Gives a picture or an array to the input that looks most like one. */
  take(file: File): void {
    (this.#editors.find(({ first }) => !isFlat(first.dims)) ?? this.#editors[0])?.take(file);
  }

  async read(): Promise<Feeds> {
    const entries: [string, Feeds[string]][] = [];
    const remarks = new Set<string>();
    for (const { view } of this.#editors) view.classList.remove('at-fault');
    // Values with dims of their own go first, so that the others follow them.
    for (const editor of this.#editors.toSorted((a, b) => +bringsDims(b) - +bringsDims(a))) {
      const { feed, remark } = await editor.read().catch((error) => {
        point(editor);
        throw new Error(`Input "${editor.input.name}": ${explain(error)}`);
      });
      entries.push([editor.input.name, feed]);
      if (remark) remarks.add(remark);
    }
    this.remarks = [...remarks];
    this.#feeds = Object.fromEntries(entries);
    return this.#feeds;
  }

  /**
   * Throws a failed run's error in words that lead to an input. The engine knows only the node, so
   * this tries `run` with each edited input put back in turn.
   */
  async blame(
    error: unknown,
    run: (feeds: Feeds) => Promise<unknown>,
    signal: AbortSignal,
  ): Promise<never> {
    if (!(error instanceof LinnetError)) throw error;
    const named = this.#editors.find(({ input }) =>
      error.message.startsWith(`input "${input.name}"`),
    );
    if (named) point(named);
    if (error.code !== 'RUN_FAILED' || !this.#editors.length) throw error;

    const failure = (advice: string) => new Error(`${advice} ${explain(error)}`);
    const edited = this.#editors.filter(isEdited);
    for (const editor of edited.slice(0, MOST_SUSPECTS)) {
      const { input, first, settings } = editor;
      report(`The run failed. Checking input "${input.name}"…`);
      const trials = {
        values: { ...guess(input, this.#inputs), dims: settings().dims },
        dims: first,
      };
      for (const [what, trial] of Object.entries(trials)) {
        const runs = await makeFeed(input, trial)
          .then(({ feed }) => run({ ...this.#feeds, [input.name]: feed }))
          .then(
            () => true,
            () => false,
          );
        signal.throwIfAborted();
        if (!runs) continue;
        point(editor);
        const isResized = what === 'dims' && `${first.dims}` !== `${settings().dims}`;
        throw failure(
          `Check input "${input.name}": the model runs with other ${isResized ? 'dims' : 'values'} there.`,
        );
      }
    }
    const suspects = (edited.length ? edited : this.#editors).slice(0, MOST_SUSPECTS);
    suspects.toReversed().forEach(point);
    const names = suspects.map(
      ({ input, settings }) => `"${input.name}" ${formatDims(settings().dims)}`,
    );
    const guessed = this.isGuessed ? ', which this page guessed' : '';
    throw failure(`Check the dims and values of ${names.join(', ')}${guessed}.`);
  }
}
