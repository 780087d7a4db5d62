// Builds the demo as a folder of static files. Needs the package built in dist/.
import { copyFile, mkdir, readdir, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build, type Plugin } from 'esbuild';
import { DOWNLOADS } from './assets.ts';
import { operatorsModel, spectrogramModel } from './models.ts';
import { fileOf, PAGES, renderPage } from './pages.ts';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));

/** The engines are served as they are published, so that the race measures their real files. */
const ENGINES: Record<string, string> = {
  'linnet-onnx': './linnet/index.js',
  'linnet-onnx/worker': './linnet/worker.js',
  'linnet-onnx/image': './linnet/image.js',
  'linnet-onnx/generate': './linnet/generate.js',
  'onnxruntime-web/webgpu': './onnxruntime/ort.webgpu.min.mjs',
  'onnxruntime-web/wasm': './onnxruntime/ort.wasm.min.mjs',
};
const PEER_FILES = [
  'ort.wasm.min.mjs',
  'ort-wasm-simd-threaded.mjs',
  'ort-wasm-simd-threaded.wasm',
  'ort.webgpu.min.mjs',
  'ort-wasm-simd-threaded.asyncify.mjs',
  'ort-wasm-simd-threaded.asyncify.wasm',
];

const servedEngines: Plugin = {
  name: 'served-engines',
  setup(bundler) {
    bundler.onResolve({ filter: /^(linnet-onnx|onnxruntime-web)/ }, ({ path }) => ({
      path: ENGINES[path],
      external: true,
    }));
  },
};

/** Empties `folder` first. Resolves to the downloads that failed; other pages work without them. */
export async function buildSite(folder: string): Promise<string[]> {
  async function copy(from: string, to: string): Promise<void> {
    await mkdir(dirname(join(folder, to)), { recursive: true });
    await copyFile(from, join(folder, to));
  }

  await rm(folder, { recursive: true, force: true });
  await build({
    absWorkingDir: join(ROOT, 'web'),
    entryPoints: {
      ...Object.fromEntries(PAGES.map((page) => [page, `${page}/main.ts`])),
      runner: 'race/runner.ts',
      style: 'shared/style.css',
    },
    outdir: folder,
    bundle: true,
    format: 'esm',
    minify: true,
    external: ['*.woff2'],
    plugins: [servedEngines],
  });
  for (const page of PAGES) await writeFile(join(folder, fileOf(page)), renderPage(page));
  await copy(join(ROOT, 'web/shared/icon.svg'), 'icon.svg');

  for (const file of await readdir(join(ROOT, 'dist'))) {
    if (/\.(js|wasm)$/.test(file)) await copy(join(ROOT, 'dist', file), `linnet/${file}`);
  }
  for (const file of ['LICENSE', 'NOTICE.md']) await copy(join(ROOT, file), `linnet/${file}`);
  for (const file of PEER_FILES) {
    await copy(join(ROOT, 'node_modules/onnxruntime-web/dist', file), `onnxruntime/${file}`);
  }
  await mkdir(join(folder, 'models'));
  await writeFile(join(folder, 'models/operators.onnx'), operatorsModel());
  await writeFile(join(folder, 'models/spectrogram.onnx'), spectrogramModel());

  const problems: string[] = [];
  for (const [file, download] of Object.entries(DOWNLOADS)) {
    await download().then(
      (path) => copy(path, file),
      (error) => problems.push(`${file} could not be fetched: ${error.message.trim()}`),
    );
  }
  return problems;
}
