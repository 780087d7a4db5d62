// Builds the demo and serves it on loopback.
import { resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { buildSite } from './build.ts';
import { serve } from './server.js';

const USAGE = 'usage: npm run demo [-- --port NUMBER | --build-only]';

async function main(): Promise<void> {
  const { values } = parseArgs({
    options: {
      port: { type: 'string', default: '0' },
      'build-only': { type: 'boolean' },
      help: { type: 'boolean', short: 'h' },
    },
  });
  if (values.help) return console.log(USAGE);
  if (!/^\d+$/.test(values.port)) throw new Error(`the port must be a number, not ${values.port}`);

  const folder = resolve(import.meta.dirname, '../../build/web');
  const problems = await buildSite(folder);
  if (values['build-only']) {
    if (problems.length) throw new Error(problems.join('\n'));
    return console.log(`The demo is in ${folder}, ready for any static host.`);
  }
  for (const problem of problems) console.warn(`linnet: ${problem}`);
  const { url } = await serve({ '/': folder }, { isolated: true, port: Number(values.port) });
  console.log(`Open ${url} (Ctrl+C stops the server)`);
}

await main().catch((error) => {
  console.error(`linnet: ${error.message}\n${USAGE}`);
  process.exitCode = 1;
});
