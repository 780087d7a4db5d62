// The results of a race, as one card for each measure.
import { barChart } from '../shared/bars.ts';
import { element } from '../shared/dom.ts';
import { formatBytes, formatTime } from '../shared/format.ts';
import { ENGINES } from './protocol.ts';
import { distances, median, SAME_ANSWER, type Score, type Scores } from './race.ts';

interface Measure {
  title: string;
  of(score: Score): number;
  format(value: number): string;
  words: [better: string, worse: string];
}

const MEASURES: Measure[] = [
  {
    title: 'Run time',
    of: ({ times }) => median(times),
    format: formatTime,
    words: ['faster', 'slower'],
  },
  {
    title: 'Time to first result',
    of: ({ milliseconds }) => milliseconds,
    format: formatTime,
    words: ['sooner', 'later'],
  },
  {
    title: 'Engine download',
    of: ({ downloadedBytes }) => downloadedBytes,
    format: formatBytes,
    words: ['smaller', 'larger'],
  },
];

const DISTANCE = 'Output distance';
const OUTPUTS_SHOWN = 3;

const card = (title: string, verdict: string, ...rest: HTMLElement[]) =>
  element(
    'section',
    { className: 'card measure' },
    element('h2', {}, title),
    element('p', { className: 'verdict' }, verdict),
    ...rest,
  );

/** Holds the place of a result that is still to come. */
function blank(title: string): HTMLElement {
  const bars = ENGINES.map((label) => ({ label, value: 0, text: '', muted: true }));
  return card(title, '–', barChart(bars));
}

function comparison({ title, of, format, words: [better, worse] }: Measure, scores: Scores) {
  const ratio = of(scores[1]) / of(scores[0]);
  if (Number.isNaN(ratio)) return blank(title);
  const factor = Math.max(ratio, 1 / ratio);
  const bars = scores.map((score, index) => ({
    label: score.engine,
    value: of(score),
    text: format(of(score)),
    muted: index > 0,
  }));
  const verdict = `${factor.toFixed(factor < 10 ? 1 : 0)}× ${ratio >= 1 ? better : worse}`;
  return card(title, verdict, barChart(bars));
}

/** Which engines differ from their own answers on the CPU, as a verdict and its figures. */
function straying(scores: Scores): [verdict: string, figures: string] | undefined {
  const strays = scores.filter(({ fromCpu = 0 }) => fromCpu >= SAME_ANSWER);
  if (!strays.length) return;
  const who = strays.length > 1 ? 'Both stray' : `${strays[0]?.engine} strays`;
  const figures = scores.map(
    ({ engine, fromCpu }) => `${engine} ${fromCpu?.toExponential(1) ?? 'unknown'}`,
  );
  return [
    `${who} from the CPU's answer`,
    ` From its own answer on the CPU: ${figures.join(', ')}.`,
  ];
}

function agreement(scores: Scores, isQuantised: boolean): HTMLElement {
  const byOutput = distances(...scores);
  const worst = byOutput[0]?.apart;
  if (worst === undefined) return card(DISTANCE, 'No tensors to compare');
  const bars = byOutput.slice(0, OUTPUTS_SHOWN).map(({ name, apart }) => ({
    label: name,
    value: Math.min(apart, 1),
    text: apart.toExponential(1),
  }));
  const apart = worst < 1 ? `${(100 * worst).toFixed(1)}% apart` : 'Different answers';
  const [difference, figures] = straying(scores) ?? [apart, ''];
  const isExcused = isQuantised && worst >= SAME_ANSWER;
  const excuse = ' This model rounds to 8 bits as it runs, which can magnify the least difference.';
  const note = element(
    'p',
    { className: 'note' },
    `Relative L2.${figures}${isExcused ? excuse : ''}`,
  );
  const verdict = worst < SAME_ANSWER ? 'The same answer' : difference;
  return card(DISTANCE, verdict, barChart(bars, 1), note);
}

const untimed = (title: string) =>
  card(title, 'Not a GPU', element('p', { className: 'note' }, 'A software adapter is not timed.'));

export function resultCards(
  scores?: Scores,
  isQuantised = false,
  isEmulated = false,
): HTMLElement[] {
  if (!scores) return [...MEASURES.map(({ title }) => blank(title)), blank(DISTANCE)];
  return [
    ...MEASURES.map((measure) =>
      isEmulated && measure.format === formatTime
        ? untimed(measure.title)
        : comparison(measure, scores),
    ),
    agreement(scores, isQuantised),
  ];
}
