// The menu of devices. A software adapter is offered too, but never passed off as a GPU.
import type { Device } from 'linnet-onnx';
import { element, find } from './dom.ts';

const adapter = await navigator.gpu
  ?.requestAdapter({ powerPreference: 'high-performance' })
  .catch(() => null);
const { vendor = '', architecture = '', description = '', isFallbackAdapter } = adapter?.info ?? {};
const name = `${vendor} ${architecture}`.trim();
const isSoftware =
  isFallbackAdapter ||
  /swiftshader|llvmpipe|lavapipe|software|warp|basic render/i.test(`${name} ${description}`);

export const deviceChoice = find('device', HTMLSelectElement);
const gpuLabel = !adapter ? 'No GPU found' : isSoftware ? 'Software adapter' : 'GPU';
deviceChoice.append(
  element('option', { value: 'cpu' }, 'CPU'),
  element('option', { value: 'gpu', disabled: !adapter }, gpuLabel),
);

export const chosenDevice = (): Device => deviceChoice.value as Device;

export const isEmulated = (device: Device): boolean => device === 'gpu' && isSoftware;

/** Ends a sentence that gives a time. */
export function onDevice(device: Device): string {
  if (device === 'cpu') return 'on the CPU';
  if (isSoftware) return "on a software adapter, which says nothing of a GPU's speed";
  return name ? `on the GPU (${name})` : 'on the GPU';
}
