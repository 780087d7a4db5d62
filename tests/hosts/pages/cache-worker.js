// As a worker or a service worker: answers a model's URL with its output.
import '/linnet/cache.js';
import { load } from '/linnet/index.js';

self.onmessage = ({ data: url, ports: [port] }) =>
  load(url, { cache: true })
    .then((model) => model.runSync().y.data[0])
    .catch(String)
    .then((answer) => port.postMessage(answer));
