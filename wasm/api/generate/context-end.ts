// Tells whether a run has failed because the text is longer than the model's context. A graph does
// not state that length: some node fails at a table's last row, in a way that each exporter spells
// differently. So this bisects for the first token that fails, and tries it at the start of a text.
import { LinnetError } from '../error.js';
import type { Decoder } from './decoder.js';
import { failAtEndOfContext } from './layout.js';
import { ALL_LOGITS } from './nodes.js';

const QUESTION = { count: 1, query: ALL_LOGITS };

async function succeeds(run: Promise<unknown>): Promise<boolean> {
  try {
    await run;
    return true;
  } catch (error) {
    if (error instanceof LinnetError && error.code === 'RUN_FAILED' && !error.fault) return false;
    throw error;
  }
}

/** Throws if the context is why the decoder could not read to `end`, which failed with `cause`. */
export async function checkEndOfContext(
  decoder: Decoder,
  rows: number[][],
  end: number,
  cause: LinnetError,
): Promise<void> {
  const { layout, text } = decoder.setup;
  const blank = decoder.blank();
  let trial = decoder.fork();
  try {
    let [read, failing] = [decoder.cache.length, end];
    while (failing - read > 1) {
      const middle = (read + failing) >> 1;
      if (await succeeds(trial.step(rows, middle, layout.states.length ? undefined : QUESTION)))
        read = middle;
      else failing = middle;
      // Such a model could go on from there only a token at a time.
      if (!layout.stepsAfterFirst) continue;
      trial.dispose();
      trial = decoder.fork();
    }
    if (read < 2 || (await succeeds(trial.step(rows, failing, QUESTION)))) return;
    const again = rows.map((row) => Array(2).fill(row[read]));
    await blank.select(rows.map(() => 0));
    for (const length of [1, 2]) if (!(await succeeds(blank.step(again, length, QUESTION)))) return;
    failAtEndOfContext(text.earlierMask.length + read, cause);
  } finally {
    trial.dispose();
    blank.dispose();
  }
}
