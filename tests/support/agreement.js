// Whether a real model's outputs agree with those of another engine.
import { distance, outputsDistance } from './compare.js';
import { pathOf } from './models.js';

/** The largest ratio, among the outputs, of the distances of `found` and of `other` from `exact`. */
export function errorRatio(found, other, exact) {
  const ratios = Object.keys(exact).map((name) => {
    const [own, theirs] = [found, other].map((outputs) => distance(outputs[name], exact[name]));
    return own && own / theirs;
  });
  return Math.max(...ratios);
}

/**
 * Resolves to a function that takes outputs, and gives `{ agrees, report }`. A float model must be
 * within its `tolerance` of the `other` outputs. A dynamically quantised one may be at most
 * `errorRatio` times as far from its float model as they are.
 */
export async function agreementWith(other, model, feeds) {
  if (!model.errorRatio) {
    return (outputs) => {
      const apart = outputsDistance(outputs, other);
      return {
        agrees: apart <= model.tolerance,
        report: `the distance is ${apart.toExponential(1)}`,
      };
    };
  }
  // Imported late, as it starts the peer.
  const { runUnquantized } = await import('./unquantized.js');
  const exact = await runUnquantized(await pathOf(model), feeds);
  return (outputs) => {
    const ratio = errorRatio(outputs, other, exact);
    const report = `it is ${ratio.toFixed(2)} times as far from the float model`;
    return { agrees: ratio <= model.errorRatio, report };
  };
}
