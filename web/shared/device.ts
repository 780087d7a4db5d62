// The menu of devices. A software adapter is offered too, but never passed off as a GPU.
import type { Device } from 'linnet-onnx';
import { element, find } from './dom.ts';

export const deviceChoice = find('device', HTMLSelectElement);
const gpuOption = element('option', { value: 'gpu', disabled: true }, 'GPU');
deviceChoice.append(element('option', { value: 'cpu' }, 'CPU'), gpuOption);

let name = '';
let isSoftware = false;

async function offerAdapter(): Promise<void> {
  const adapter = await navigator.gpu
    ?.requestAdapter({ powerPreference: 'high-performance' })
    .catch(() => null);
  const {
    vendor = '',
    architecture = '',
    description = '',
    isFallbackAdapter,
  } = adapter?.info ?? {};
  name = `${vendor} ${architecture}`.trim();
  isSoftware =
    isFallbackAdapter ||
    /swiftshader|llvmpipe|lavapipe|software|warp|basic render/i.test(`${name} ${description}`);
  gpuOption.text = !adapter ? 'No GPU found' : isSoftware ? 'Software adapter' : 'GPU';
  gpuOption.disabled = !adapter;
}

offerAdapter();

export const chosenDevice = (): Device => deviceChoice.value as Device;

export const isEmulated = (device: Device): boolean => device === 'gpu' && isSoftware;

/** Ends a sentence that gives a time. */
export function onDevice(device: Device): string {
  if (device === 'cpu') return 'on the CPU';
  if (isSoftware) return "on a software adapter, which says nothing of a GPU's speed";
  return name ? `on the GPU (${name})` : 'on the GPU';
}
