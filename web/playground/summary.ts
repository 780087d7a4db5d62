// What can be said of a model without running it.
import type { Inspection, OperatorUse, ValueInfo } from 'linnet-onnx';
import { element, signature } from '../shared/dom.ts';
import { counted, formatBytes } from '../shared/format.ts';

function chip({ name, domain, count, supported }: OperatorUse): HTMLElement {
  const label = `${domain === 'ai.onnx' ? '' : `${domain}.`}${name} × ${count}`;
  return element(
    'li',
    { className: supported ? '' : 'unsupported' },
    supported ? label : `${label}: unsupported`,
  );
}

const list = (title: string, values: ValueInfo[]) =>
  element(
    'div',
    {},
    element('p', { className: 'note' }, title),
    ...values.map((value) => element('p', { className: 'value' }, ...signature(value))),
  );

export function summarize(title: string, inspection: Inspection): HTMLElement[] {
  const { inputs, outputs, operators, opsets, weightBytes, metadata } = inspection;
  const facts = [
    counted(
      operators.reduce((sum, { count }) => sum + count, 0),
      'node',
    ),
    `${formatBytes(weightBytes)} of weights`,
    ...Object.entries(opsets).map(([domain, version]) => `${domain} ${version}`),
    ...(metadata.producerName ? [`made by ${metadata.producerName}`] : []),
  ];
  const sorted = operators.toSorted(
    (a, b) => Number(a.supported) - Number(b.supported) || b.count - a.count,
  );
  return [
    element('h2', {}, title),
    element('p', { className: 'note' }, facts.join(' · ')),
    element('div', { className: 'columns' }, list('Takes', inputs), list('Gives', outputs)),
    element('ul', { className: 'chips', ariaLabel: 'Operators' }, ...sorted.map(chip)),
  ];
}
