// usage: [NATIVE=1] node tests/conformance/run.js [REGEX]
// Prints each matching case that fails, listed as a known failure or not. NATIVE=1 runs them
// under ASan and UBSan instead.
import { load } from 'linnet-onnx';
import { loadNatively } from '../native/engine.js';
import { configurations } from '../support/binaries.js';
import { allCases, failureOf, readCase } from './cases.js';

const pattern = new RegExp(process.argv[2] ?? '', 'i');
const cases = allCases.filter(({ name }) => pattern.test(name));
const open = process.env.NATIVE ? (bytes, { optimize }) => loadNatively(bytes, { optimize }) : load;
let passed = 0;

for (const testCase of cases) {
  const content = readCase(testCase);
  let report;
  for (const { name, options } of configurations) {
    const failure = await failureOf(content, (bytes) => open(bytes, options));
    report = failure && `${testCase.name} (${name}): ${failure.split('\n')[0]}`;
    if (report) break;
  }
  if (report) console.log(report);
  else passed++;
}

console.log(`${passed} of ${cases.length} cases pass`);
process.exitCode = passed === cases.length ? 0 : 1;
