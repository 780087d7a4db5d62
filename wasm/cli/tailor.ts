// `linnet tailor` builds smaller binaries that have only the operators of certain models. It
// unpacks the engine's sources, which the package ships, into a temporary folder and runs their
// build.sh.
import { spawnSync } from 'node:child_process';
import { mkdir, mkdtemp, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { gzipSync } from 'node:zlib';
import { fail, LinnetError } from '../api/error.js';
import { inspect } from '../api/load/load.js';

interface Binary {
  path: string;
  bytes: number;
  gzipped: number;
}

const SOURCES = fileURLToPath(new URL('sources.tar.gz', import.meta.url));

/** What the program prints goes to standard error, so that --json stays clean. */
function execute(program: string, ...parameters: string[]): void {
  const { error, status } = spawnSync(program, parameters, { stdio: ['ignore', 2, 2] });
  if (error) throw new Error(`tailor needs ${program}: ${error.message}`);
  if (status !== 0) throw new Error('the build failed');
}

/** Compiling takes minutes, so a model that would stop it is refused first. */
async function checkModel(model: string): Promise<void> {
  const { refusal } = await inspect(model).catch((error) => {
    throw error instanceof LinnetError
      ? new LinnetError(error.code, `${model}: ${error.message}`)
      : error;
  });
  if (refusal !== null) fail('UNSUPPORTED', `${model}: ${refusal}`);
}

export async function buildTailored(models: string[], folder: string): Promise<Binary[]> {
  for (const model of models) await checkModel(model);
  await mkdir(folder, { recursive: true });
  const work = await mkdtemp(join(tmpdir(), 'linnet-tailor-'));
  try {
    console.error('linnet: compiling the engine, which takes a few minutes');
    execute('tar', 'xzf', SOURCES, '-C', work);
    execute('bash', join(work, 'build.sh'), '--for', ...models);
    const built = join(work, 'build/for');
    return await Promise.all(
      (await readdir(built)).map(async (name) => {
        const [path, binary] = [join(folder, name), await readFile(join(built, name))];
        await writeFile(path, binary);
        return { path, bytes: binary.length, gzipped: gzipSync(binary, { level: 9 }).length };
      }),
    );
  } finally {
    await rm(work, { recursive: true, force: true });
  }
}
