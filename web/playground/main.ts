import { type AsyncModel, type Feeds, inspect, load, type Value } from 'linnet-onnx/worker';
import { holdsModel, isValue } from '../inputs/files.ts';
import { InputForm } from '../inputs/form.ts';
import { SAMPLES, type Sample } from '../inputs/presets.ts';
import { chosenDevice, deviceChoice, onDevice } from '../shared/device.ts';
import { type Files, find, onFiles, options, region } from '../shared/dom.ts';
import { formatTime } from '../shared/format.ts';
import { matchFiles, modelAmong } from '../shared/model-files.ts';
import { download, report, reportProgress, task } from '../shared/status.ts';
import { outputView } from './outputs.ts';
import { nodeChart, operatorChart } from './profile.ts';
import { summarize } from './summary.ts';

const sampleChoice = find('samples', HTMLSelectElement);
let model: AsyncModel | undefined;
let form: InputForm;
/** Loads the open model again, on the chosen device. */
let reload: ((signal: AbortSignal) => Promise<AsyncModel>) | undefined;

function clearResults(): void {
  region('results').hidden = true;
  region('outputs').replaceChildren();
}

function close(): void {
  model?.dispose();
  model = reload = undefined;
  for (const id of ['summary', 'form']) region(id).hidden = true;
  clearResults();
  report('Loading the model…');
}

async function open(files: Files, signal: AbortSignal, sample?: Sample): Promise<string> {
  const file = modelAmong(files);
  const inspection = await inspect(file, { signal, onProgress: reportProgress });
  region('summary').replaceChildren(...summarize(file.name, inspection));
  region('summary').hidden = false;

  const externalData = matchFiles(inspection.externalData, files);
  const began = performance.now();
  const loadHere = (own: AbortSignal) =>
    load(file, { device: chosenDevice(), externalData, signal: own, onProgress: reportProgress });
  model = await loadHere(signal);
  reload = loadHere;
  form = new InputForm(region('inputs'), model.inputs, clearResults, sample);
  region('form').hidden = false;
  return `Loaded in ${formatTime(performance.now() - began)}. Set the inputs and run it.`;
}

async function run(signal: AbortSignal): Promise<string> {
  clearResults();
  if (reload && model?.device !== chosenDevice()) {
    model?.dispose();
    model = undefined;
    model = await reload(signal);
  }
  const running = model as AsyncModel;
  const runOn = (feeds: Feeds) => running.run<Record<string, Value>>(feeds, { signal });
  report('Running…');
  const feeds = await form.read();
  const began = performance.now();
  const outputs = await runOn(feeds).catch((error) => form.blame(error, runOn, signal));
  const elapsed = performance.now() - began;
  const profile = await running.profile(feeds, { signal });

  region('outputs').replaceChildren(
    ...Object.entries(outputs).map((output) => outputView(...output)),
  );
  region('nodes').replaceChildren(nodeChart(profile));
  region('operators').replaceChildren(operatorChart(profile));
  region('results').hidden = false;
  const ran = `Ran in ${formatTime(elapsed)} ${onDevice(running.device)}.`;
  return [ran, 'The charts profile a second run.', ...form.remarks].join(' ');
}

onFiles(find('file', HTMLInputElement), (files) =>
  task(async (signal) => {
    if (await holdsModel(files, signal)) {
      close();
      sampleChoice.selectedIndex = 0;
      const words = await open(files, signal);
      if (!files.some(isValue)) return words;
    }
    if (!reload) throw new Error('Choose a model first, and then the values for its inputs.');
    await form.take(files.filter(isValue));
    return run(signal);
  }),
);

sampleChoice.append(...options(SAMPLES.map(({ title }) => title)));
sampleChoice.onchange = () => {
  const sample = SAMPLES[sampleChoice.selectedIndex - 1];
  task(async (signal) => {
    close();
    if (!sample) return '';
    const file = new File([await (await download(sample.file, signal)).blob()], sample.file);
    await open([file], signal, sample);
    return run(signal);
  });
};

deviceChoice.onchange = () => reload && task(run);
region('form').onsubmit = (event) => {
  event.preventDefault();
  task(run);
};
region('stop').onclick = () => task(async () => 'Stopped.');
