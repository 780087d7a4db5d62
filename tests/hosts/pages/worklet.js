import { load } from '/linnet/index.js';
import { speechFeeds } from './probe.js';

class Speech extends AudioWorkletProcessor {
  constructor({ processorOptions: { wasm, model } }) {
    super();
    load(model, { wasm }).then(
      (loaded) => {
        this.model = loaded;
        this.port.postMessage(true);
      },
      (error) => this.port.postMessage(`${error}\n${error.stack}`),
    );
  }

  process() {
    this.port.postMessage([...this.model.runSync(speechFeeds).stateN.data]);
    return false;
  }
}

registerProcessor('speech', Speech);
