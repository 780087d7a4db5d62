// The benchmark's results as a Markdown table.

/** How many times better Linnet is than the peer in a measure; lower figures are better in all. */
export const ratio = (row, measure) => row.peer[measure] / row.linnet[measure];

export const geometricMean = (rows, measure) =>
  Math.exp(rows.reduce((sum, row) => sum + Math.log(ratio(row, measure)), 0) / rows.length);

export const figure = (value) => (value >= 100 ? value.toFixed(0) : value.toPrecision(3));
export const times = (value) => `${value.toFixed(2)}×`;

export function heading({ host, threads, cpu, adapter }) {
  if (!adapter) return `${host}, ${threads} thread${threads > 1 ? 's' : ''}, ${cpu}`;
  const caution = adapter.isSoftware ? ', a software adapter, so nothing is timed' : '';
  return `${host}, ${adapter.name}${caution}`;
}

const TIMES = { runMs: 'Run, ms', firstMs: 'First result, ms', promptMs: 'Prompt, ms' };
const COUNTS = { dispatches: 'Dispatches', readbacks: 'Readbacks', pipelines: 'Pipelines' };
const TITLES = { ...TIMES, memoryMb: 'Added memory, MB', ...COUNTS };
export const MEASURES = Object.keys(TITLES);

export function markdown(lines) {
  const widths = lines[0].map((_, at) => Math.max(...lines.map((line) => line[at].length)));
  const pad = (cell, at) => (at ? cell.padStart(widths[at]) : cell.padEnd(widths[at]));
  const rule = widths.map((width, at) => '-'.repeat(width - 1) + (at ? ':' : '-'));
  return [lines[0], rule, ...lines.slice(1)]
    .map((line) => `| ${line.map(pad).join(' | ')} |`)
    .join('\n');
}

export function table({ rows }) {
  const measures = MEASURES.filter((measure) => rows.every((row) => row.linnet[measure]));
  const cells = (row, measure) => [
    ...[row.linnet[measure], row.peer[measure]].map(measure in COUNTS ? String : figure),
    times(ratio(row, measure)),
  ];
  const limitTitles = rows[0].limitMs ? ['Limit, ms', 'Of limit'] : [];
  const limitCells = ({ limitMs, linnet }) =>
    limitMs ? [figure(limitMs), `${Math.round((100 * limitMs) / linnet.runMs)}%`] : [];
  const rates = rows
    .filter((row) => row.tokens && row.linnet.runMs)
    .map(({ name, tokens, linnet, peer }) => {
      const [ours, theirs] = [linnet, peer].map(({ runMs }) => figure((1000 * tokens) / runMs));
      const prompt = linnet.promptMs
        ? ` The prompt takes ${figure(linnet.promptMs)} ms; the peer ${figure(peer.promptMs)}.`
        : '';
      return `\n\n${name}: ${ours} tokens a second; the peer ${theirs}.${prompt}`;
    });
  const lines = [
    [
      'Model',
      ...measures.flatMap((measure) => [TITLES[measure], 'Peer', 'Ratio']),
      ...limitTitles,
      'Distance',
    ],
    ...rows.map((row) => [
      row.name,
      ...measures.flatMap((measure) => cells(row, measure)),
      ...limitCells(row),
      row.distance.toExponential(1) + (row.agrees ? '' : ' TOO FAR'),
    ]),
    [
      'Geometric mean',
      ...measures.flatMap((key) => ['', '', times(geometricMean(rows, key))]),
      ...limitTitles.map(() => ''),
      '',
    ],
  ];
  return markdown(lines) + rates.join('');
}
