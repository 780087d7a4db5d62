import { counted } from './format.ts';

/** Counts tokens as they come. The wait for the first is the prompt's, so the rate leaves it out. */
export class Pace {
  #tokens = 0;
  #steps = 0;
  #milliseconds = 0;
  #last: number | undefined;

  get tokens(): number {
    return this.#tokens;
  }

  startPrompt(): void {
    this.#last = undefined;
  }

  noteToken(): void {
    const now = performance.now();
    this.#tokens++;
    if (this.#last !== undefined) {
      this.#steps++;
      this.#milliseconds += now - this.#last;
    }
    this.#last = now;
  }

  toString(): string {
    const tokens = counted(this.#tokens, 'token');
    if (!this.#milliseconds) return tokens;
    return `${tokens} at ${((1000 * this.#steps) / this.#milliseconds).toFixed(1)} tokens a second`;
  }
}
