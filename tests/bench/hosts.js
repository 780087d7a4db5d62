// Where measurements run. A host is `{ name, measure(job), close() }`.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join, relative } from 'node:path';
import { arrayBuffer } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { serve } from '../support/server.js';
import { cache, root } from '../support/toolchain.js';

/** `flags` are for Node. */
export function nodeHost(flags = []) {
  async function measure(job) {
    // Linux starts a child's peak memory at its parent's, so a small shell stands between them.
    const command = [
      '-c',
      '"$@"; exit',
      'sh',
      process.execPath,
      ...flags,
      join(root, 'tests/bench/child.js'),
    ];
    const stdio = ['ignore', 'inherit', 'inherit', 'ipc'];
    const child = spawn('sh', command, { stdio, serialization: 'advanced' });
    let result;
    child.on('message', (message) => {
      result = message;
    });
    child.send(job);
    await once(child, 'close');
    if (!result) throw new Error(`${job.engine} failed on ${job.source}`);
    return result;
  }
  return { name: ['Node', process.versions.node, ...flags].join(' '), measure, close() {} };
}

/** Node with Dawn. A software adapter's times say nothing of a GPU's, so there it only counts. */
export async function gpuHost() {
  const { adapter } = await import('../support/gpu.js');
  const { name, measure, close } = nodeHost();
  const countsOnly = adapter.isSoftware;

  async function measureBest(job) {
    const plain = await measure({ ...job, onGpu: true, countsOnly });
    if (job.engine !== 'peer' || countsOnly || job.decoder) return plain;
    // The peer refuses this setting for a model with a node that it runs on the CPU.
    const engine = 'peer with graph capture';
    const captured = await measure({ ...job, onGpu: true, engine }).catch(() => plain);
    return captured.runMs < plain.runMs ? captured : plain;
  }
  return { name, adapter, measure: measureBest, close };
}

/** Serves the checkout, the models, and a page that can import both engines. */
function servePage(content = '', routes = {}) {
  const urlOf = (name) => `/${relative(root, fileURLToPath(import.meta.resolve(name)))}`;
  const imports = {
    'linnet-onnx': urlOf('linnet-onnx'),
    // The peer's smallest build, which has no GPU providers.
    'onnxruntime-web': urlOf('onnxruntime-web/wasm'),
  };
  const body = `<script type="importmap">${JSON.stringify({ imports })}</script>${content}`;
  const all = { '/': root, '/cache/': cache, '/bench.html': { body }, ...routes };
  return serve(all, { isolated: true });
}

const forPage = (job) => ({ ...job, source: `/cache/${relative(cache, job.source)}` });

async function chromiumHost() {
  const { launchChromium } = await import('../support/browser.js');
  const server = await servePage();

  const browser = await launchChromium();

  async function measure(job) {
    // A new page has a context of its own, with empty caches.
    const page = await browser.newPage();
    await page.goto(`${server.url}/bench.html`);
    const result = await page.evaluate(
      async (pageJob) => (await import('/tests/bench/measure.js')).measure(pageJob),
      forPage(job),
    );
    await page.close();
    return result;
  }

  const close = () => Promise.all([browser.close(), server.close()]);
  return { name: `Chromium ${browser.version()}`, measure, close };
}

/** Starts the browser anew for each measurement. */
async function driverlessHost(name) {
  const { visit } = await import('../hosts/browsers.js');
  const buffers = [];
  const server = await servePage('<script type="module" src="/tests/bench/page.js"></script>', {
    async '/output'(request, response) {
      buffers.push(await arrayBuffer(request));
      response.end();
    },
  });

  async function measure(job) {
    const query = new URLSearchParams({ job: JSON.stringify(forPage(job)) });
    const result = await visit(name, `${server.url}/bench.html?${query}`);
    for (const output of Object.values(result.outputs)) {
      output.data = new globalThis[output.data](buffers.shift());
    }
    return result;
  }
  return { name, measure, close: server.close };
}

/** By the benchmark's flag. */
export const browserHosts = {
  chromium: chromiumHost,
  firefox: () => driverlessHost('Firefox'),
  webkit: () => driverlessHost('WebKit'),
};
