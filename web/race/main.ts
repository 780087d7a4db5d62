import { type AsyncModel, type Feeds, inspect, load } from 'linnet-onnx/worker';
import { holdsModel, isValue } from '../inputs/files.ts';
import { InputForm } from '../inputs/form.ts';
import { SAMPLES, type Sample } from '../inputs/presets.ts';
import { chosenDevice, deviceChoice, isEmulated, onDevice } from '../shared/device.ts';
import { element, type Files, find, onFiles, options, region } from '../shared/dom.ts';
import { counted, formatBytes } from '../shared/format.ts';
import { matchFiles, modelAmong } from '../shared/model-files.ts';
import { download, report, reportProgress, task } from '../shared/status.ts';
import { resultCards } from './cards.ts';
import { checkPeerTakes, race } from './race.ts';

/** A URL of its own, so that reading the inputs does not warm a cache for Linnet alone. */
const INSPECTOR = 'linnet/linnet-simd.wasm?inspect';

type Entrant = Sample | Files;

const modelChoice = find('model', HTMLSelectElement);
const threadChoice = find('threads', HTMLSelectElement);
const inputsCard = find('inputs-card', HTMLDetailsElement);
const entrants: Entrant[] = [...SAMPLES];
let opened: Awaited<ReturnType<typeof open>> | undefined;

const clearResults = () => region('results').replaceChildren(...resultCards());
const bytesOf = async (file: Blob | Response) => new Uint8Array(await file.arrayBuffer());

/** Reads the model, and shows the form for its inputs. */
async function open(entrant: Entrant, signal: AbortSignal) {
  opened = undefined;
  inputsCard.hidden = true;
  report('Loading the model…');
  const isOwn = Array.isArray(entrant);
  const source = isOwn ? new Response(modelAmong(entrant)) : await download(entrant.file, signal);
  const [inspection, model] = await Promise.all([
    inspect(source.clone(), { wasm: INSPECTOR, signal, onProgress: reportProgress }),
    bytesOf(source),
  ]);
  const { inputs, outputs, operators } = inspection;
  for (const { name, type } of [...inputs, ...outputs]) checkPeerTakes(name, type);
  const files = Object.entries(matchFiles(inspection.externalData, isOwn ? entrant : []));
  const externalData: Record<string, Uint8Array> = Object.fromEntries(
    await Promise.all(files.map(async ([location, file]) => [location, await bytesOf(file)])),
  );
  signal.throwIfAborted();
  const form = new InputForm(region('inputs'), inputs, clearResults, isOwn ? undefined : entrant);
  if (isOwn) await form.take(entrant.filter(isValue));
  Object.assign(inputsCard, { hidden: !inputs.length, open: isOwn });
  const isQuantised = operators.some(({ name }) => /^(Dynamic)?Quantize|^QLinear/.test(name));
  return { entrant, model, externalData, form, isQuantised };
}

async function raceChosen(signal: AbortSignal): Promise<string> {
  const entrant = entrants[modelChoice.selectedIndex] as Entrant;
  const threads = Number(threadChoice.value);
  const device = chosenDevice();
  clearResults();
  if (opened?.entrant !== entrant) opened = await open(entrant, signal);
  const { model, externalData, form, isQuantised } = opened;
  const feeds = await form.read();
  try {
    for await (const scores of race({ model, externalData, feeds, threads, device }, signal)) {
      region('results').replaceChildren(...resultCards(scores, isQuantised, isEmulated(device)));
    }
  } catch (error) {
    let spare: Promise<AsyncModel> | undefined;
    const run = async (others: Feeds) => {
      spare ??= load(model, { externalData, signal });
      return (await spare).run(others, { signal });
    };
    await form.blame(error, run, signal).finally(() => spare?.then((loaded) => loaded.dispose()));
  }
  const where = device === 'gpu' ? onDevice(device) : `on ${counted(threads, 'thread')}`;
  return [
    `Measured just now: a ${formatBytes(model.length)} model ${where}.`,
    ...(form.isGuessed ? ['Its inputs are guesses, which you can change below.'] : []),
    ...form.remarks,
  ].join(' ');
}

const mostThreads = crossOriginIsolated ? navigator.hardwareConcurrency : 1;
threadChoice.append(...options([1, 2, 4].filter((count) => count <= mostThreads).map(String)));
modelChoice.append(...options(SAMPLES.map(({ title }) => title)));
for (const choice of [modelChoice, deviceChoice, threadChoice])
  choice.onchange = () => task(raceChosen);
for (const id of ['settings', 'form']) {
  region(id).onsubmit = (event) => {
    event.preventDefault();
    task(raceChosen);
  };
}
onFiles(find('file', HTMLInputElement), (files) =>
  task(async (signal) => {
    if (await holdsModel(files, signal)) {
      entrants.push(files);
      modelChoice.append(element('option', { selected: true }, modelAmong(files).name));
    } else {
      if (!opened) throw new Error('Choose a model first, and then the values for its inputs.');
      await opened.form.take(files);
    }
    return raceChosen(signal);
  }),
);
task(raceChosen);
