// One measurement, in a process of its own.
import { once } from 'node:events';

const [job] = await once(process, 'message');
const { measure } = await import(job.onGpu ? './measure-gpu.js' : './measure.js');
const result = await measure(job, {
  now: () => process.memoryUsage.rss(),
  peak: () => process.resourceUsage().maxRSS * 1024,
});
// The peer's workers would keep the process alive, and process.exit() can deadlock with a compiler
// thread that waits for a garbage collection.
process.send(result, () => process.kill(process.pid, 'SIGINT'));
