import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { root } from '../support/toolchain.js';
import { createApp, npm, run } from './apps.js';
import { assertResults, writeModels } from './expected.js';

test('an install from git builds the last commit, and runs', async () => {
  const app = createApp('bundled');
  writeFileSync(join(app, 'package.json'), '{ "type": "module" }');
  await npm(app, 'install', `git+${pathToFileURL(root)}`);
  writeModels(app);
  assertResults(JSON.parse(await run(app, process.execPath, ['script.js'])));
});
