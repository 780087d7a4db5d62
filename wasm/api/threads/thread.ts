// The entry point of dist/thread.js, the script from which a browser starts the pool's workers.
import { runPoolWorker } from './pool-worker.js';

runPoolWorker();
