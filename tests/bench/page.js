// Measures the job in the query, in a browser that has no driver, and reports the result.
import { report } from '../hosts/pages/probe.js';
import { measure } from './measure.js';

/** A browser that has just started is still busy with itself. */
const SETTLE_MS = 3000;
/** These engines take longer than V8 to optimise the peer's large binary. */
const WARM_UP_MS = 3000;

report(async () => {
  await new Promise((resolve) => setTimeout(resolve, SETTLE_MS));
  const job = JSON.parse(new URLSearchParams(location.search).get('job'));
  const result = await measure({ ...job, warmUpMs: WARM_UP_MS });
  // Outputs can be too large for JSON, which is left with the name of each one's class.
  for (const output of Object.values(result.outputs)) {
    await fetch('/output', { method: 'POST', body: output.data });
    output.data = output.data.constructor.name;
  }
  return result;
});
