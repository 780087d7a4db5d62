// Puts each page's own HTML into the frame that all share.
import { readFileSync } from 'node:fs';

/** Each is a folder of web/ with a page.html and a main.ts. The first is the front page. */
export const PAGES = [
  'race',
  'playground',
  'chat',
  'transcribe',
  'speech',
  'text',
  'camera',
  'search',
  'operators',
];

export const fileOf = (page: string): string => `${page === PAGES[0] ? 'index' : page}.html`;

const titleOf = (page: string): string => page.replace(/^./, (first) => first.toUpperCase());
const read = (path: string): string => readFileSync(new URL(`../${path}`, import.meta.url), 'utf8');
const asText = (text: string): string => text.replaceAll('&', '&amp;').replaceAll('<', '&lt;');

/** Stands for `<!-- source: FILE -->`, so that a page shows the very code that it runs. */
const listing = (path: string): string => `
<details class="card">
  <summary>The code: <code>web/${path}</code></summary>
  <pre tabindex="0"><code>${asText(read(path))}</code></pre>
</details>`;

export function renderPage(page: string): string {
  const links = PAGES.map((other) => {
    const current = other === page ? ' aria-current="page"' : '';
    return `<a href="${fileOf(other)}"${current}>${titleOf(other)}</a>`;
  });
  const content = read(`${page}/page.html`)
    // After Back, a browser would restore these controls but not the results that go with them.
    .replace(/<(select|input)\b(?![^>]*autocomplete)/g, '$& autocomplete="off"')
    .replace(/<!-- source: (\S+) -->/g, (_, file) => listing(`${page}/${file}`));
  return `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>${titleOf(page)} · Linnet</title>
<link rel="icon" href="icon.svg">
<link rel="stylesheet" href="style.css">
<script type="module" src="${page}.js"></script>
</head>
<body>
<header>
  <a class="brand" href="index.html"><img src="icon.svg" alt="" width="28" height="28">Linnet</a>
  <nav aria-label="Demos">${links.join('')}</nav>
</header>
<main>
${content}
</main>
<footer>Everything runs in this browser. Your files and words stay on your device.</footer>
</body>
</html>
`;
}
