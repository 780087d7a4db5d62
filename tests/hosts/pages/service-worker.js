import { load } from '/linnet/index.js';
import { speech } from './probe.js';

addEventListener('message', (event) => {
  const reply = (result) => event.source.postMessage(result);
  event.waitUntil(speech(load).catch(String).then(reply));
});
