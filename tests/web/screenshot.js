// Takes the README's picture, of the race on this machine.
// usage: tests/with-build.sh tests/web/screenshot.js
import { outcome, startSite } from './site.js';

const site = await startSite(['--disable-lcd-text']);
try {
  const page = await site.context.newPage();
  await page.setViewportSize({ width: 1000, height: 666 });
  await page.goto(site.isolated);
  await outcome(page);
  await page.screenshot({ path: 'docs/images/demo.png', animations: 'disabled' });
} finally {
  await site.close();
}
