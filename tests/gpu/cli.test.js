import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { test } from 'node:test';
import { arithmetic, folderWith } from '../api/fixtures.js';
import { root } from '../support/toolchain.js';

test('the command runs and times a model on Dawn, and then ends', (t) => {
  const path = join(folderWith(t, { 'm.onnx': arithmetic() }), 'm.onnx');
  const linnet = (command, ...parameters) => {
    const line = [join(root, 'dist/cli.js'), command, path, '--json', ...parameters];
    return JSON.parse(execFileSync(process.execPath, line, { stdio: 'pipe', timeout: 60e3 }));
  };
  assert.deepEqual(linnet('run', 'x=[[1,1,2]]', '--device', 'gpu').sum.data, [2, 3, 5]);
  const { device, runs, slowest } = linnet('bench', '--runs', '2', '--device', 'gpu');
  assert.deepEqual([device, runs, slowest[0].device], ['gpu', 2, 'gpu']);
  assert.equal(linnet('bench', '--runs', '1', '--device', 'auto').device, 'cpu');
});
