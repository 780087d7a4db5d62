// The `linnet` command, from the installed package.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { readdirSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { modelPath } from '../support/models.js';
import { buildModel, encode, node, tensor, vector } from '../support/onnx.js';
import { tensorMessage } from '../support/protobuf.js';
import { onnxPython } from '../support/toolchain.js';
import { createEmptyApp, install, pack } from './apps.js';

const app = createEmptyApp();
await install(app, await pack('.', app));
const silero = await modelPath('silero-vad-v5');

function linnet(...parameters) {
  const command = join(app, 'node_modules/.bin/linnet');
  return spawnSync(command, parameters, { cwd: app, encoding: 'utf8', timeout: 60e3 });
}

function printed(...parameters) {
  const { status, stdout, stderr } = linnet(...parameters);
  assert.equal(status, 0, stderr);
  return stdout;
}

const json = (...parameters) => JSON.parse(printed(...parameters, '--json'));
const write = (name, content) => writeFileSync(join(app, name), content);
const numpy = (code) =>
  onnxPython('-c', `import os, sys, numpy as np; os.chdir(sys.argv[1])\n${code}`, app);

/** A model that gives each input back, under its name in upper case. */
function writeEcho(file, inputs) {
  const names = Object.keys(inputs);
  const nodes = names.map((name) => node('Identity', [name], [name.toUpperCase()]));
  write(file, buildModel({ inputs, nodes, outputs: names.map((name) => name.toUpperCase()) }));
}

const rows = { type: 'float32', dims: ['rows', 2] };
write(
  'sub.onnx',
  buildModel({ inputs: { a: rows, b: rows }, nodes: [node('Sub', 'a b', 'y')], outputs: ['y'] }),
);

test('--help names the commands', () => assert.match(printed('--help'), /inspect.*run.*bench/s));

test('inspect describes a model', () => {
  assert.match(printed('inspect', silero), /file +2\.3 MB.*state +float32 +\[2, \?, 128\].*LSTM/s);
  const found = json('inspect', silero);
  assert.equal(found.fileBytes, statSync(silero).size);
  assert.deepEqual(found.unsupported, []);
});

test('inspect lists external data, and run reads it', () => {
  const w = { ...vector('float32', [3]), external: { location: 'w.bin' } };
  write('apart.onnx', buildModel({ initializers: { w }, nodes: [], outputs: ['w'] }));
  assert.match(printed('inspect', 'apart.onnx'), /External data\n +w\.bin\n/);
  write('w.bin', w.data);
  assert.equal(printed('run', 'apart.onnx'), 'w: float32 [1] = 3\n');
});

test('inspect lists all that is unsupported, as text, and fails', () => {
  const nodes = [node('acme.Blend', 'x', 't'), node('Wipe\x1b[2J', 't', 'y')];
  write('odd.onnx', buildModel({ inputs: { x: 'float32' }, nodes, outputs: ['y'] }));
  const { status, stdout } = linnet('inspect', 'odd.onnx');
  assert.equal(status, 1);
  assert.match(stdout, /Unsupported\n +Blend +acme +1\n +Wipe\\x1b\[2J/);
});

test('run takes .npy, .pb and JSON, by name or in order', () => {
  numpy('np.save("a.npy", np.asfortranarray(np.float32([[5, 6], [7, 8], [9, 10]])))');
  const b = { ...tensor('float32', [1, 2], [1, 0.5]), typed: true };
  write('b.pb', encode('TensorProto', tensorMessage(b, 'other name')));
  write('b.json', '{ "dims": [1, 2], "data": [1, 0.5] }');
  write('both.json', '{ "a": [5, 6, 7, 8, 9, 10], "b": [[1, 0.5]] }');
  const y = { type: 'float32', dims: [3, 2], data: [4, 5.5, 6, 7.5, 8, 9.5] };
  for (const feeds of ['a.npy b.pb', 'b=b.json a.npy', 'both.json', 'b=[1,0.5] a=a.npy']) {
    assert.deepEqual(json('run', 'sub.onnx', ...feeds.split(' ')), { y });
  }
  assert.equal(
    printed('run', 'sub.onnx', 'both.json'),
    'y: float32 [3, 2] = 4, 5.5, 6, 7.5, 8, 9.5\n',
  );
});

test('feeds may be as NumPy and Windows save them by default', () => {
  numpy('np.save("doubles", [[1.5, 2]]); np.save("longs", [[1, 1]])');
  assert.deepEqual(json('run', 'sub.onnx', 'doubles.npy', 'longs.npy').y.data, [0.5, 1]);
  write('FEEDS.JSON', '\ufeff{\r\n"a": [3, 4],\r\n"b": [1, 1]\r\n}');
  assert.deepEqual(json('run', 'sub.onnx', 'FEEDS.JSON').y.data, [2, 3]);
});

test('NumPy gets back what it wrote, in every type', () => {
  const types = 'bool int8 uint16 int32 int64 uint64 float16 float32 float64 complex64'.split(' ');
  const each = (code) =>
    numpy(`for n, t in enumerate(${JSON.stringify(types)}):
    x = (np.arange(6) * 1.5).astype(t).reshape(2, 3)[[(), 0, (1, 2), slice(0)][n % 4]]
    ${code}`);
  writeEcho('echo.onnx', Object.fromEntries(types.map((type) => [type, type])));
  each('np.save(t, x)');
  printed('run', 'echo.onnx', ...types.map((type) => `${type}.npy`), '--save', 'echoes');
  each('np.testing.assert_array_equal(np.load(f"echoes/{t.upper()}.npy"), x, strict=True)');
});

test('JSON keeps large integers, infinities, strings and sequences', () => {
  writeEcho('json.onnx', { i: 'int64', h: 'float16', s: 'string', q: { sequence: 'bool' } });
  const values = {
    i: { type: 'int64', dims: [2], data: ['9007199254740993', -1] },
    h: { type: 'float16', dims: [3], data: ['NaN', '-Infinity', 0.5] },
    s: { type: 'string', dims: [2], data: ['12', '猫'] },
    q: [{ type: 'bool', dims: [1], data: [true] }],
  };
  write('values.json', JSON.stringify(values));
  assert.deepEqual(Object.values(json('run', 'json.onnx', 'values.json')), Object.values(values));
  assert.deepEqual(json('run', 'json.onnx', 'values.json', '--output', 'S'), { S: values.s });
});

test('saved outputs stay in their folder, and apart', () => {
  const outputs = ['../out', '..:out', '..:OUT'];
  const nodes = outputs.map((name) => node('Identity', 'w', [name]));
  write('names.onnx', buildModel({ initializers: { w: vector('string', ['a']) }, nodes, outputs }));
  printed('run', 'names.onnx', '--save', 'saved');
  const files = ['_._OUT-3.json', '_._out-2.json', '_._out.json'];
  assert.deepEqual(readdirSync(join(app, 'saved')).sort(), files);
});

test('bench generates feeds of the given sizes', () => {
  const { runs, milliseconds, generated, slowest } = json(
    'bench',
    'sub.onnx',
    '--dim',
    'rows=7',
    '--runs',
    '3',
  );
  assert.deepEqual([runs, generated], [3, { a: [7, 2], b: [7, 2] }]);
  assert.ok(milliseconds.fastest > 0 && milliseconds.fastest <= milliseconds.median);
  assert.deepEqual(slowest[0].outputs, [[7, 2]]);
  const flags = ['sr=16000', '--shape', 'input=1x576', '--runs', '5'];
  assert.match(printed('bench', silero, ...flags), /5 runs.*median.*Slowest nodes.*Conv/s);
});

test('failures exit with 1, and misuse with 2', () => {
  write('page.onnx', '<!doctype html><title>Not found</title>');
  write('bad.pb', 'no protobuf');
  numpy('np.save("cut", np.float32([[1, 2]])); os.truncate("cut.npy", 130)');
  numpy('np.save("half", 0.5)');
  write('latin.json', Buffer.from('["é"]', 'latin1'));
  writeEcho('ids.onnx', { ids: 'int64' });
  for (const [line, status, message] of [
    ['inspect absent.onnx', 1, /absent\.onnx/],
    ['run page.onnx', 1, /HTML/],
    ['run sub.onnx a=[1,2]', 1, /"b"/],
    ['run sub.onnx cut.npy', 1, /cut\.npy: it has 2 bytes of data/],
    ['run sub.onnx bad.pb', 1, /bad\.pb: not a valid TensorProto/],
    ['run sub.onnx a=[1,', 1, /valid JSON/],
    ['run sub.onnx a=values.csv', 1, /values\.csv: neither a \.npy/],
    ['run sub.onnx a=latin.json', 1, /latin\.json: .*utf-8/],
    ['run ids.onnx half.npy', 1, /values that int64 can hold, but got 0\.5/],
    ['bench sub.onnx --shape a=3x2 --dim rows=2', 1, /Sub.*generated: a \[3, 2\], b \[2, 2\]/],
    ['run ids.onnx ids=9007199254740993', 1, /as a string/],
    ['bench sub.onnx --dim rows=999999999', 1, /over the limit/],
    ['bench sub.onnx --dim row=2', 2, /the model has: rows/],
    ['bench sub.onnx --runs many', 2, /whole number/],
    ['bench ids.onnx', 2, /needs --shape/],
    ['inspect sub.onnx --save x', 2, /does not take --save/],
    ['run sub.onnx --fast', 2, /--fast/],
    ['train', 2, /expected a command/],
  ]) {
    const result = linnet(...line.split(' '), '--json');
    assert.equal(result.status, status, line);
    assert.match(result.stderr, message);
    assert.match(JSON.parse(result.stdout).error.message, message);
  }
});

test('--device says what to install, and what it takes', () => {
  const bench = (device) => linnet('bench', silero, '--device', device);
  assert.match(bench('gpu').stderr, /no GPU to run on.*npm install webgpu/);
  assert.deepEqual([bench('gpu').status, bench('cuda').status], [1, 2]);
  writeEcho('one.onnx', { x: 'float32' });
  assert.match(printed('run', 'one.onnx', 'x=[7]', '--device', 'auto'), /7/);
});
