// The form that sets all of a model's inputs, which Race and Playground share.
import { type Feeds, LinnetError, type ValueInfo } from 'linnet-onnx/worker';
import { onDrop } from '../shared/dom.ts';
import { formatDims } from '../shared/format.ts';
import { explain, report, task } from '../shared/status.ts';
import type { Symbols } from './dims.ts';
import { type InputEditor, inputEditor } from './editor.ts';
import { makeFeed } from './feeds.ts';
import { isValue, matchValues } from './files.ts';
import { guess, isSymbol, type Sample } from './presets.ts';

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
  /** The dims of each input in the last `read`. Its fields may have followed another input since. */
  #fedDims = new Map<InputEditor, number[]>();
  /** What was decided for the visitor in the last `read`, as sentences. */
  remarks: string[] = [];

  /** `clearResults` is called when the visitor changes an input, since they are then out of date. */
  constructor(place: HTMLElement, inputs: ValueInfo[], clearResults: () => void, sample?: Sample) {
    const symbols: Symbols = new Map();
    this.#inputs = inputs;
    this.#isGuessed = !sample && inputs.length > 0;
    this.#editors = inputs.map((input) =>
      inputEditor(input, { ...guess(input, inputs), ...sample?.presets[input.name] }, symbols),
    );
    place.replaceChildren(...this.#editors.map(({ view }) => view));
    const change = (apply?: () => Promise<void>) =>
      task(async () => {
        await apply?.();
        clearResults();
        return 'The inputs have changed. Run the model when they are ready.';
      });
    place.oninput = () => change();
    for (const { input, view } of this.#editors) {
      onDrop(view, (files) => change(() => this.take(files, input)), isValue);
    }
  }

  /** Whether all the values are still the page's own guesses. */
  get isGuessed(): boolean {
    return this.#isGuessed && !this.#editors.some(isEdited);
  }

  /** Gives pictures and arrays to the inputs. One that is dropped alone on a `target` goes there. */
  async take(files: File[], target?: ValueInfo): Promise<void> {
    const tensors = this.#inputs.filter(({ type }) => !type?.includes('<'));
    const isAimed = target && files.length === 1 && tensors.includes(target);
    const matches = await matchValues(files, isAimed ? [target] : tensors);
    for (const { input, take } of this.#editors) {
      const file = matches.get(input);
      if (file) take(file);
    }
  }

  async read(): Promise<Feeds> {
    const entries: [string, Feeds[string]][] = [];
    const remarks = new Set<string>();
    for (const { view } of this.#editors) view.classList.remove('at-fault');
    // Values with dims of their own go first, so that the others follow them.
    for (const editor of this.#editors.toSorted((a, b) => +bringsDims(b) - +bringsDims(a))) {
      const { feed, dims, remark } = await editor.read().catch((error) => {
        point(editor);
        throw new Error(`Input "${editor.input.name}": ${explain(error)}`);
      });
      entries.push([editor.input.name, feed]);
      this.#fedDims.set(editor, dims ?? []);
      if (remark) remarks.add(remark);
    }
    this.remarks = [...remarks];
    this.#feeds = Object.fromEntries(entries);
    return this.#feeds;
  }

  /** Throws if two inputs were given different sizes for a dimension of the same name. */
  #checkSymbols(): void {
    const seen = new Map<string, [InputEditor, number]>();
    for (const editor of this.#editors) {
      for (const [axis, size] of this.#fedDims.get(editor)?.entries() ?? []) {
        const symbol = editor.input.dims?.[axis];
        if (!isSymbol(symbol)) continue;
        const [other, itsSize] = seen.get(symbol) ?? [editor, size];
        seen.set(symbol, [other, itsSize]);
        if (other === editor || itsSize === size) continue;
        [editor, other].forEach(point);
        const names = `Inputs "${other.input.name}" and "${editor.input.name}"`;
        throw new Error(
          `${names} disagree: ${symbol} is ${itsSize} in one and ${size} in the other.`,
        );
      }
    }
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

    this.#checkSymbols();
    const failure = (advice: string) => new Error(`${advice} ${explain(error)}`);
    const edited = this.#editors.filter(isEdited);
    for (const editor of edited.slice(0, MOST_SUSPECTS)) {
      const { input, first } = editor;
      const dims = this.#fedDims.get(editor) as number[];
      report(`The run failed. Checking input "${input.name}"…`);
      const trials = {
        values: { ...guess(input, this.#inputs), dims },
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
        const isResized = what === 'dims' && `${first.dims}` !== `${dims}`;
        throw failure(
          `Check input "${input.name}": the model runs with other ${isResized ? 'dims' : 'values'} there.`,
        );
      }
    }
    const suspects = (edited.length ? edited : this.#editors).slice(0, MOST_SUSPECTS);
    suspects.toReversed().forEach(point);
    const names = suspects.map(
      (editor) => `"${editor.input.name}" ${formatDims(this.#fedDims.get(editor) ?? null)}`,
    );
    const guessed = this.isGuessed ? ', which this page guessed' : '';
    throw failure(`Check the dims and values of ${names.join(', ')}${guessed}.`);
  }
}
