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
    state = job["state"]
    wanted = ["logits", *(item["present"] for item in state)]
    texts = []
    for text in job["texts"]:
        past = [np.zeros(item["dims"], item["type"]) for item in state]
        times = []
        for step in text:
            feeds = {item["name"]: value for item, value in zip(state, past, strict=True)}
            for name, feed in step.items():
                feeds[name] = np.array(feed["data"], feed["type"]).reshape(feed["dims"])
            began = time.perf_counter()
            logits, *past = session.run(wanted, feeds)
            times.append(1000 * (time.perf_counter() - began))
        texts.append({"times": times, "logits": logits.ravel().tolist()})
    json.dump({"version": onnxruntime.__version__, "texts": texts}, sys.stdout)


if __name__ == "__main__":
    main()
