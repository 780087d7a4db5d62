// The benchmark's run times as an SVG bar chart, which follows a light or dark page.
import { figure, geometricMean, heading, ratio, times } from './report.js';

const [WIDTH, LEFT, RIGHT, TOP, ROW] = [760, 170, 240, 76, 28];

const STYLE = `
  text { font: 13px system-ui, sans-serif; fill: #1f2328 }
  rect { fill: #c2410c } line { stroke: #59636e; stroke-dasharray: 3 3 }
  .strong { font-weight: 600 } .faint { fill: #59636e }
  @media (prefers-color-scheme: dark) {
    text { fill: #f0f6fc } rect { fill: #fb923c } line { stroke: #d1d7e0 } .faint { fill: #9198a1 }
  }`;

const escaped = (text) => text.replace(/[<&]/g, (mark) => `&#${mark.charCodeAt(0)};`);

export function chart(results) {
  const bars = results.rows.map((row) => ({
    name: row.name,
    value: ratio(row, 'runMs'),
    note: `${figure(row.linnet.runMs)} ms against ${figure(row.peer.runMs)}`,
  }));
  bars.sort((a, b) => b.value - a.value);
  bars.push({ name: 'Geometric mean', value: geometricMean(results.rows, 'runMs'), note: '' });
  const unit = (WIDTH - LEFT - RIGHT) / Math.max(1, bars[0].value);
  const bottom = TOP + bars.length * ROW;
  const peerAt = (LEFT + unit).toFixed(1);

  const shapes = bars.map(({ name, value, note }, index) => {
    const [y, length] = [TOP + index * ROW, Math.round(value * unit)];
    return `<text x="${LEFT - 10}" y="${y + 14}" text-anchor="end">${escaped(name)}</text>
<rect x="${LEFT}" y="${y}" width="${length}" height="19" rx="2"/>
<text x="${LEFT + length + 8}" y="${y + 14}"><tspan class="strong">${times(value)}</tspan>
<tspan class="faint">${note}</tspan></text>`;
  });
  return `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${bottom + 8}" role="img">
<title>Linnet's speed as a multiple of onnxruntime-web's</title>
<style>${STYLE}</style>
<text x="12" y="20" class="strong">Speed as a multiple of onnxruntime-web ${results.peer}</text>
<text x="12" y="40" class="faint">${escaped(heading(results))}</text>
${shapes.join('\n')}
<line x1="${peerAt}" x2="${peerAt}" y1="${TOP - 8}" y2="${bottom}"/>
<text x="${peerAt}" y="${TOP - 13}" text-anchor="middle" class="faint">onnxruntime-web</text>
</svg>
`;
}
