// The models that pages/probe.js runs, and what it should find.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { doubling, reversal } from '../api/fixtures.js';
import { modelPath } from '../support/models.js';
import { runPeer } from '../support/peer.js';
import { speechFeeds } from './pages/probe.js';

const modelFiles = {
  'silero.onnx': readFileSync(await modelPath('silero-vad-v5')),
  'reversal.onnx': reversal.bytes,
  'doubling.onnx': doubling,
};

export const modelRoutes = Object.fromEntries(
  Object.entries(modelFiles).map(([name, body]) => [`/${name}`, { body }]),
);

const expected = (await runPeer(modelFiles['silero.onnx'], speechFeeds)).stateN.data;

/** The voice model's new state is the peer's. */
export function assertSpeech(state) {
  assert.equal(state?.length, expected.length, JSON.stringify(state));
  const difference = Math.max(...state.map((value, i) => Math.abs(value - expected[i])));
  assert.ok(difference < 1e-4, `it differs from the peer by ${difference}`);
}

/** What the sample app in apps/bundled should report. */
export function assertResults({ speech, threads }) {
  assert.equal(speech.length, 3);
  speech.forEach(assertSpeech);
  assert.equal(threads, true, 'no worker joined in');
}

export function writeModels(folder) {
  for (const [name, bytes] of Object.entries(modelFiles)) writeFileSync(join(folder, name), bytes);
}
