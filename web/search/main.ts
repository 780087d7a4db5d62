import { Tokenizer } from '@huggingface/tokenizers';
import { type Bar, barChart } from '../shared/bars.ts';
import { find, region } from '../shared/dom.ts';
import { counted, formatTime } from '../shared/format.ts';
import { download, loadModel, once, report, task } from '../shared/status.ts';
import { embed, similarity } from './embed.ts';

const MATCHES_SHOWN = 8;

const twoDecimals = (value: number) => (Math.round(100 * value) / 100).toFixed(2); // never -0.00

const getModel = once(() => loadModel('minilm.onnx'));
const getTokenizer = once(
  async () => new Tokenizer(await (await download('minilm-tokenizer.json')).json(), {}),
);
const query = find('query', HTMLInputElement);
const sentences = find('sentences', HTMLTextAreaElement);
const vectors = new Map<string, number[]>();

async function search(signal: AbortSignal): Promise<string> {
  const [model, tokenizer] = await Promise.all([getModel(), getTokenizer()]);
  signal.throwIfAborted();
  const lines = new Set(sentences.value.split('\n').map((line) => line.trim()));
  lines.delete('');
  if (!lines.size || !query.value.trim()) {
    region('matches').replaceChildren();
    return 'Type something to search for, and some sentences to search in.';
  }

  for (const known of vectors.keys()) if (!lines.has(known)) vectors.delete(known);
  for (const line of lines) {
    if (vectors.has(line)) continue;
    report('Reading the sentences…', vectors.size / lines.size);
    const vector = await embed(model, tokenizer, line, signal);
    signal.throwIfAborted(); // or a line that has since been edited would join the others
    vectors.set(line, vector);
  }

  const began = performance.now();
  const wanted = await embed(model, tokenizer, query.value, signal);
  signal.throwIfAborted();
  const matches = [...vectors]
    .map(([label, vector]) => ({ label, value: similarity(wanted, vector) }))
    .sort((a, b) => b.value - a.value)
    .slice(0, MATCHES_SHOWN)
    .map((match, rank): Bar => ({ ...match, text: twoDecimals(match.value), muted: rank > 0 }));
  region('matches').replaceChildren(barChart(matches));
  return `Searched ${counted(lines.size, 'sentence')} in ${formatTime(performance.now() - began)}.`;
}

for (const control of [query, sentences]) control.oninput = () => task(search);
task(search);
