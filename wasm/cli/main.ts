#!/usr/bin/env node
// The entry point of the `linnet` program. It parses the arguments, runs one of commands.ts, and
// prints the report or the error. It exits with 1 for a failure and 2 for a wrong command line.
import { parseArgs } from 'node:util';
import { messageOf } from '../api/error.js';
import { COMMANDS } from './commands.js';
import { toJson } from './json.js';
import { HELP, OPTIONS, UsageError } from './options.js';
import { printable } from './text.js';

const EXIT_FAILED = 1;
const EXIT_MISUSED = 2;

async function main(): Promise<void> {
  const { values: flags, positionals } = parseArgs({ options: OPTIONS, allowPositionals: true });
  if (flags.help) return console.log(HELP);

  const [name = '', model, ...feeds] = positionals;
  const command = COMMANDS.get(name);
  if (!command) throw new UsageError(`expected a command: ${[...COMMANDS.keys()].join(', ')}`);
  if (!model) throw new UsageError(`${name} needs a model`);
  const stray = Object.keys(flags).find((flag) => flag !== 'json' && !command.flags.includes(flag));
  if (stray) throw new UsageError(`${name} does not take --${stray}`);

  const { data, lines, failed } = await command.execute(model, feeds, flags);
  console.log(flags.json ? toJson(data) : lines.map(printable).join('\n'));
  if (failed) process.exitCode = EXIT_FAILED;
}

main().catch((error) => {
  const misused = error instanceof UsageError || /^ERR_PARSE_ARGS/.test(error.code);
  const message = messageOf(error);
  console.error(`linnet: ${printable(message)}${misused ? '\nSee linnet --help.' : ''}`);
  if (process.argv.includes('--json')) {
    console.log(toJson({ error: { code: misused ? 'USAGE' : error.code, message } }));
  }
  process.exitCode = misused ? EXIT_MISUSED : EXIT_FAILED;
});
