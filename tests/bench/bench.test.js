import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import { root } from '../support/toolchain.js';
import { tokenRates } from './language.js';
import { workOf } from './limit.js';
import { table } from './report.js';

test('the table has ratios, their geometric mean and token rates', () => {
  const row = (name, ours, theirs) => ({
    name,
    linnet: { runMs: ours },
    peer: { runMs: theirs },
    distance: 0,
    agrees: true,
  });
  const text = table({ rows: [row('a', 1, 2), { ...row('b', 10, 80), tokens: 1, agrees: false }] });
  assert.match(text, /\| a .* 2\.00× /);
  assert.match(text, /\| b .* 8\.00× .* TOO FAR/);
  assert.match(text, /Geometric mean .* 4\.00×/);
  assert.match(text, /b: 100 tokens a second; the peer 12\.5/);
});

test('the table sets a run beside its limit', () => {
  const row = { name: 'a', linnet: { runMs: 4 }, peer: { runMs: 8 }, limitMs: 3, distance: 0 };
  assert.match(table({ rows: [row] }), /\| +3\.00 \| +75% \|/);
});

test("a limit counts the products' operations and weights", () => {
  const step = (operator, kernel, inputs, output, calls = 1) =>
    workOf([{ operator, kernel, inputs, outputs: [output], calls }]);
  const [image, filters] = [
    [1, 8, 4, 4],
    [8, 8, 3, 3],
  ];
  const work = (float32, int8, bytes) => ({ float32, int8, bytes });
  assert.deepEqual(step('Conv', 'gemm', [image, filters], image), work(18432, 0, 2304));
  assert.deepEqual(step('Conv', 'winograd', [image, filters], image), work(4608, 0, 2304));
  assert.deepEqual(step('ConvInteger', 'qgemm', [image, filters], image, 2), work(0, 36864, 576));
  const gate = [[1, 2, 1, 1], [8, 2, 1, 1], [8], image];
  assert.deepEqual(step('Conv', 'gemm', gate, image), work(32, 0, 64));
  assert.deepEqual(step('Relu', 'simd', [image], image), work(0, 0, 0));
});

test("a language model's rates are medians, with the prompt apart from the steps", () => {
  const rounds = [
    [500, 10, 10, 900],
    [100, 20, 1, 20],
    [200, 40, 40, 40],
  ];
  assert.deepEqual(tokenRates(64, rounds), [320, 50]);
});

for (const host of ['Node', 'Chromium']) {
  test(`the benchmark measures both engines in ${host}`, (t) => {
    const folder = mkdtempSync(join(tmpdir(), 'linnet-'));
    t.after(() => rmSync(folder, { recursive: true }));
    const flags = ['--rounds=1', '--time=1', '--json=out.json', '--svg=out.svg', 'silero'];
    if (host === 'Chromium') flags.push('--chromium');
    execFileSync(process.execPath, [join(root, 'tests/bench/bench.js'), ...flags], {
      cwd: folder,
      stdio: 'pipe',
    });

    const results = JSON.parse(readFileSync(join(folder, 'out.json')));
    const [{ linnet, peer, agrees }] = results.rows;
    assert.ok(results.host.startsWith(host) && agrees);
    for (const { runMs, firstMs } of [linnet, peer]) assert.ok(runMs > 0 && firstMs > 0);
    if (host === 'Node') assert.ok(results.rows[0].limitMs > 0);
    assert.match(readFileSync(join(folder, 'out.svg'), 'utf8'), /silero-vad-v5/);
  });
}

test('the kernel table has the peaks, and a share of one', () => {
  const flags = ['--kernels', '--rounds=1', '--time=20', '^float32 MatMul 128'];
  const text = execFileSync(process.execPath, [join(root, 'tests/bench/bench.js'), ...flags]);
  assert.match(`${text}`, /^Peaks: float32 [\d.]+, int8 [\d.]+\./);
  assert.match(`${text}`, /\| float32 MatMul 128×384×1536 \| +[\d.]+ \| +\d+% \|/);
});

test('the operator table has a ratio for each operator that matches', () => {
  const flags = ['--operators', '--rounds=1', '--time=20', '^(Relu|AffineGrid)$'];
  const text = execFileSync(process.execPath, [join(root, 'tests/bench/bench.js'), ...flags]);
  assert.equal(`${text}`.match(/^\| (Relu|AffineGrid) .* [\d.]+× \|$/gm).length, 2);
});
