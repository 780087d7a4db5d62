"""Times steps of a decoder on native onnxruntime. Reads the job, and writes the result, as JSON."""

import json
import sys
import time

import numpy as np
import onnxruntime


def main() -> None:
    job = json.load(sys.stdin)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job["threads"]
    session = onnxruntime.InferenceSession(job["source"], options)
    caches = job["decoder"]["caches"]
    pasts = [f"past_key_values.{name}" for name in caches]
    wanted = ["logits", *(f"present.{name}" for name in caches)]
    texts = []
    for steps in job["texts"]:
        cache = [np.zeros(job["decoder"]["emptyDims"], np.float32)] * len(caches)
        total, times = 0, []
        for ids in steps:
            total += len(ids)
            feeds = dict(zip(pasts, cache, strict=True))
            feeds["input_ids"] = np.array([ids], np.int64)
            feeds["attention_mask"] = np.ones((1, total), np.int64)
            began = time.perf_counter()
            logits, *cache = session.run(wanted, feeds)
            times.append(1000 * (time.perf_counter() - began))
        texts.append({"times": times, "logits": logits.ravel().tolist()})
    json.dump({"version": onnxruntime.__version__, "texts": texts}, sys.stdout)


if __name__ == "__main__":
    main()
