import { inspect } from 'linnet-onnx/worker';
import { element, find, onFiles, options, region } from '../shared/dom.ts';
import { counted, formatBytes } from '../shared/format.ts';
import { generate, SAMPLES, type Sample, typicalDims, typicalFill } from '../shared/samples.ts';
import { download, report, reportProgress, task } from '../shared/status.ts';
import { resultCards } from './cards.ts';
import { race } from './race.ts';

/** A URL of its own, so that reading the inputs does not warm a cache for Linnet alone. */
const INSPECTOR = 'linnet/linnet-simd.wasm?inspect';

const modelChoice = find('model', HTMLSelectElement);
const threadChoice = find('threads', HTMLSelectElement);
const entrants: (Sample | File)[] = [...SAMPLES];

async function raceChosen(signal: AbortSignal): Promise<string> {
  const chosen = entrants[modelChoice.selectedIndex] as Sample | File;
  const sample = chosen instanceof File ? undefined : chosen;
  const threads = Number(threadChoice.value);
  region('results').replaceChildren(...resultCards());
  report('Loading the model…');
  const source =
    chosen instanceof File ? new Response(chosen) : await download(chosen.file, signal);
  const [{ inputs }, bytes] = await Promise.all([
    inspect(source.clone(), { wasm: INSPECTOR, signal, onProgress: reportProgress }),
    source.arrayBuffer(),
  ]);
  const feeds = inputs.map((input) => {
    const fill = sample?.values?.[input.name] ?? typicalFill(input);
    return [input.name, generate(input, typicalDims(input, sample), fill)];
  });
  const model = new Uint8Array(bytes);
  for await (const scores of race({ model, feeds: Object.fromEntries(feeds), threads }, signal)) {
    region('results').replaceChildren(...resultCards(scores));
  }
  return `Measured just now: a ${formatBytes(model.length)} model on ${counted(threads, 'thread')}.`;
}

const mostThreads = crossOriginIsolated ? navigator.hardwareConcurrency : 1;
threadChoice.append(...options([1, 2, 4].filter((count) => count <= mostThreads).map(String)));
modelChoice.append(...options(SAMPLES.map(({ title }) => title)));
for (const choice of [modelChoice, threadChoice]) choice.onchange = () => task(raceChosen);
region('settings').onsubmit = (event) => {
  event.preventDefault();
  task(raceChosen);
};
onFiles(find('file', HTMLInputElement), ([file]) => {
  entrants.push(file);
  modelChoice.append(element('option', { selected: true }, file.name));
  task(raceChosen);
});
task(raceChosen);
