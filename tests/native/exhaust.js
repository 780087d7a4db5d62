import { assertClose } from '../support/compare.js';
import { loadNatively } from './engine.js';

/** Fails each allocation of a load and a run in turn, and resolves to how many there were. */
export async function assertSurvivesFailures(bytes, feeds, name, options) {
  const model = await loadNatively(bytes, options);
  try {
    const expected = await model.run(feeds);
    const { laterRuns, allocations } = await model.exhaust(feeds);
    for (const outputs of laterRuns) assertClose(outputs, expected);
    return allocations;
  } catch (error) {
    throw new Error(`${name}: ${error.message}`);
  } finally {
    await model.dispose();
  }
}
