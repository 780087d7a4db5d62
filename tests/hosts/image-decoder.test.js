// ImageDecoder on a browser's own decoder. The conformance tests have Node's.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { allCases, readCase } from '../conformance/cases.js';
import { launchChromium } from '../support/browser.js';
import { serve } from '../support/server.js';
import { root } from '../support/toolchain.js';

async function decodeInPage([entry, model, file]) {
  const { load } = await import(entry);
  using decoder = await load(Uint8Array.from(model));
  return await decoder.run({ [decoder.inputs[0].name]: Uint8Array.from(file) }).then(
    (outputs) => [...Object.values(outputs)[0].data],
    (error) => error.message,
  );
}

test("Chromium passes ONNX's cases and the turned photos in the formats that it has, and names the others", async (t) => {
  const routes = { '/dist/': join(root, 'dist'), '/': { body: '<p>' } };
  const [server, browser] = await Promise.all([serve(routes), launchChromium()]);
  t.after(() => Promise.all([browser.close(), server.close()]));
  const tab = await browser.newPage();
  await tab.goto(server.url);
  const cases = allCases.filter(({ name }) => /^(node.test|corners.)_?image_decoder/.test(name));
  assert.equal(cases.length, 9 + 4);
  for (const [index, testCase] of cases.entries()) {
    const { bytes, dataSets } = readCase(testCase);
    const [file, expected] = [dataSets[0].feeds, dataSets[0].expected].map((values) => [
      ...Object.values(values)[0].data,
    ]);
    const entry = index % 2 ? '/dist/index.js' : '/dist/worker.js';
    const found = await tab.evaluate(decodeInPage, [entry, [...bytes], file]);
    if (/jpeg2k|pnm|tiff/.test(testCase.name)) assert.match(found, /browser cannot decode/);
    else assert.deepEqual(found, expected, testCase.name);
  }
});
