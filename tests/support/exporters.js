// Models that nobody publishes as ONNX, made once by the scripts in tests/zoo/export.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { cached, huggingFaceFile } from './download.js';
import { cache, condaPrefix, root } from './toolchain.js';

const scripts = join(root, 'tests/zoo/export');

const execute = (python, ...parameters) =>
  execFileSync(python, ['-B', ...parameters], { stdio: ['ignore', 2, 2] });

/** These need other versions of some packages, so each has its own over the shared PyTorch. */
const TOOLS = ['optimum', 'genai'];

function pythonFor(tool, requirements) {
  const prefix = condaPrefix('exporters', 'python=3.12', 'pytorch-cpu=2.13', 'pip');
  let python = join(prefix, 'bin/python');
  if (tool) {
    execute(python, '-m', 'venv', '--system-site-packages', join(cache, tool));
    python = join(cache, tool, 'bin/python');
  }
  execute(
    python,
    '-m',
    'pip',
    'install',
    '--quiet',
    '--root-user-action=ignore',
    '-r',
    requirements,
  );
  return python;
}

/**
 * The folder that `script PARAMETER... FOLDER` fills. It is made again when the script, the
 * parameters or the pinned packages change.
 */
export function exportedFolder(script, ...parameters) {
  const path = join(scripts, script);
  const tool = TOOLS.find((name) => script.includes(name));
  const requirements = join(scripts, `${tool ? `${tool}-` : ''}requirements.txt`);
  const sources = [path, requirements, ...(tool === 'genai' ? [join(scripts, 'genai.py')] : [])];
  const recipe = [...sources.map((file) => readFileSync(file)), ...parameters].join('\0');
  const version = createHash('sha256').update(recipe).digest('hex').slice(0, 12);
  return cached(join(cache, 'exported', `${basename(script, '.py')}-${version}`), (scratch) => {
    console.error(`linnet: running ${script} ${parameters.join(' ')}`);
    const folder = join(scratch, 'files');
    execute(pythonFor(tool, requirements), path, ...parameters, folder);
    return folder;
  });
}

/** An image classifier from Hugging Face, through PyTorch's 'dynamo' or 'torchscript' exporter. */
export async function exportedClassifier(repository, exporter) {
  await huggingFaceFile(repository, 'config.json');
  const source = dirname(await huggingFaceFile(repository, 'model.safetensors'));
  return join(await exportedFolder('classifier.py', source, exporter), 'model.onnx');
}

/** A float32 model with '4-bit' or 'float16' weights. */
export const shrunk = async (path, form) =>
  join(await exportedFolder('shrink.py', path, form), 'model.onnx');
