// Locks between tabs or processes, which do not outlive their holder. They only save downloads:
// two holders at once would still store nothing wrong.
import type { builtin } from '../host.js';

export type Release = () => unknown;

const HEARTBEAT_MILLISECONDS = 2000;
const STALE_MILLISECONDS = 15_000;

/** The browser releases a Web Lock when its tab closes or crashes. */
export function tryWebLock(name: string): Promise<Release | null> {
  return new Promise((resolve, reject) => {
    const released: Promise<unknown> = navigator.locks
      .request(name, { ifAvailable: true }, (lock) => {
        if (!lock) return resolve(null);
        return new Promise<void>((release) => {
          resolve(() => {
            release();
            return released;
          });
        });
      })
      .catch(reject);
  });
}

function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0); // Signal 0 sends nothing.
  } catch (error) {
    return (error as NodeJS.ErrnoException).code !== 'ESRCH';
  }
}

/**
 * Node has no file locks, so the lock is a file that names its holder. It is broken if that process
 * has ended or, as one in another container cannot be seen, if it has stopped touching the file.
 */
export function tryLockFile(path: string, modules: NonNullable<typeof builtin>): Release | null {
  const fs = modules('node:fs');
  const host = modules('node:os').hostname();
  const holder = `${process.pid} ${host} ${crypto.randomUUID()}`;
  try {
    const touched = fs.statSync(path, { throwIfNoEntry: false })?.mtimeMs;
    if (touched !== undefined) {
      const [pid, itsHost] = fs.readFileSync(path, 'utf8').split(' ');
      const isAlive = itsHost !== host || isRunning(Number(pid));
      if (isAlive && Math.abs(Date.now() - touched) < STALE_MILLISECONDS) return null;
      fs.rmSync(path);
    }
    fs.writeFileSync(path, holder, { flag: 'wx' });
  } catch (error) {
    // Another process has taken or released the lock between two of these steps.
    if (/^E(EXIST|NOENT)$/.test((error as NodeJS.ErrnoException).code ?? '')) return null;
    throw error;
  }
  const touch = () => fs.utimes(path, new Date(), new Date(), () => {});
  const heartbeat = setInterval(touch, HEARTBEAT_MILLISECONDS);
  heartbeat.unref?.();
  return async () => {
    clearInterval(heartbeat);
    const current = await fs.promises.readFile(path, 'utf8').catch(() => '');
    if (current === holder) await fs.promises.unlink(path).catch(() => {});
  };
}
