import { type AsyncModel, inspect, load, type Value } from 'linnet-onnx/worker';
import { find, onFiles, options, region } from '../shared/dom.ts';
import { formatTime } from '../shared/format.ts';
import { SAMPLES, type Sample } from '../shared/samples.ts';
import { download, report, reportProgress, task } from '../shared/status.ts';
import { matchFiles } from './external-data.ts';
import { type InputEditor, inputEditor, type Symbols } from './inputs.ts';
import { outputView } from './outputs.ts';
import { nodeChart, operatorChart } from './profile.ts';
import { summarize } from './summary.ts';

const sampleChoice = find('samples', HTMLSelectElement);
let model: AsyncModel | undefined;
let editors: InputEditor[] = [];

function close(): void {
  model?.dispose();
  model = undefined;
  for (const id of ['summary', 'form', 'results']) region(id).hidden = true;
  report('Loading the model…');
}

async function open(
  file: File,
  others: File[],
  signal: AbortSignal,
  sample?: Sample,
): Promise<string> {
  const inspection = await inspect(file, { signal, onProgress: reportProgress });
  region('summary').replaceChildren(...summarize(file.name, inspection));
  region('summary').hidden = false;

  const externalData = matchFiles(inspection.externalData, others);
  const began = performance.now();
  model = await load(file, { externalData, signal, onProgress: reportProgress });
  const symbols: Symbols = new Map();
  editors = model.inputs.map((input) => inputEditor(input, symbols, sample));
  region('inputs').replaceChildren(...editors.map(({ view }) => view));
  region('form').hidden = false;
  return `Loaded in ${formatTime(performance.now() - began)}. Set the inputs and run it.`;
}

async function run(signal: AbortSignal): Promise<string> {
  const running = model as AsyncModel;
  region('results').hidden = true;
  report('Running…');
  const feeds = Object.fromEntries(await Promise.all(editors.map((editor) => editor.read())));
  const began = performance.now();
  const outputs = await running.run<Record<string, Value>>(feeds, { signal });
  const elapsed = performance.now() - began;
  const profile = await running.profile(feeds, { signal });

  region('outputs').replaceChildren(
    ...Object.entries(outputs).map((output) => outputView(...output)),
  );
  region('nodes').replaceChildren(nodeChart(profile));
  region('operators').replaceChildren(operatorChart(profile));
  region('results').hidden = false;
  return `Ran in ${formatTime(elapsed)}. The charts profile a second run.`;
}

onFiles(find('file', HTMLInputElement), (files) =>
  task((signal) => {
    close();
    sampleChoice.selectedIndex = 0;
    const file = files.find(({ name }) => /\.onnx$/i.test(name)) ?? files[0];
    const others = files.filter((other) => other !== file);
    return open(file, others, signal);
  }),
);

sampleChoice.append(...options(SAMPLES.map(({ title }) => title)));
sampleChoice.onchange = () => {
  const sample = SAMPLES[sampleChoice.selectedIndex - 1];
  if (!sample) return;
  task(async (signal) => {
    close();
    const file = new File([await (await download(sample.file, signal)).blob()], sample.file);
    await open(file, [], signal, sample);
    return run(signal);
  });
};

region('form').onsubmit = (event) => {
  event.preventDefault();
  task(run);
};
region('stop').onclick = () => task(async () => 'Stopped.');
