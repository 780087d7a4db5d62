import { load } from '/linnet/index.js';
import { speech, threads } from './probe.js';

const work = async () => [await speech(load), await threads(load)];
work().catch(String).then(postMessage);
