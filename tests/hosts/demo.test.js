// The tests of the demo's pages, again in Firefox.
import { readdirSync } from 'node:fs';
import { createRequire } from 'node:module';

process.env.DEMO_BROWSER = 'Firefox';
for (const file of readdirSync(new URL('../web', import.meta.url))) {
  if (file.endsWith('.test.js')) createRequire(import.meta.url)(`../web/${file}`);
}
