// SmolVLM-256M-Instruct, by Hugging Face (Apache-2.0), in three parts, with its decoder in 4 bits.
import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { photoPath } from '../web/site.js';
import { huggingFaceFile } from './download.js';
import { exportedFolder } from './exporters.js';

/** The parts' paths, and native onnxruntime's answer to a question about a photograph. */
export async function smolVlm() {
  const files = ['tokenizer.json', 'tokenizer_config.json', 'config.json', 'model.safetensors'];
  const [tokenizer] = await Promise.all(
    files.map((name) => huggingFaceFile('HuggingFaceTB/SmolVLM-256M-Instruct', name)),
  );
  const question = 'Who is in this picture?';
  const folder = await exportedFolder(
    'genai_smolvlm.py',
    dirname(tokenizer),
    await photoPath(),
    question,
  );
  const [vision, embed, decoder] = ['vision_encoder', 'embed_tokens', 'model'].map((name) =>
    join(folder, `${name}.onnx`),
  );
  return {
    paths: { vision, embed, decoder, tokenizer },
    pixels: new Float32Array(new Uint8Array(readFileSync(join(folder, 'pixels.bin'))).buffer),
    question,
    ...JSON.parse(readFileSync(join(folder, 'case.json'))),
  };
}
