"""usage: greedy.py MODEL PROMPT COUNT [ENCODER ENCODER_FEEDS] FOLDER

Writes native onnxruntime's greedy tokens, and by how much each beat the next best, to greedy.json.
Every step reads the whole text with an empty cache. PROMPT and ENCODER_FEEDS are JSON; an encoder's
float input is given by its dims, and filled with a sine.
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime

Feeds = dict[str, np.ndarray]


def encode(path: str, described: dict[str, list[int]]) -> Feeds:
    session = onnxruntime.InferenceSession(path)
    if "input_features" in described:
        dims = described["input_features"]
        feeds = {
            "input_features": np.sin(np.arange(np.prod(dims)) / 7).astype(np.float32).reshape(dims)
        }
    else:
        feeds = {name: np.array([values], np.int64) for name, values in described.items()}
    states = session.run(None, feeds)[0]
    return {
        "encoder_hidden_states": states,
        "encoder_attention_mask": np.ones(states.shape[:2], np.int64),
    }


def feeds_for(session: onnxruntime.InferenceSession, ids: list[int], encoded: Feeds) -> Feeds:
    positions = np.arange(len(ids), dtype=np.int64)
    known = encoded | {
        "input_ids": np.array([ids], np.int64),
        "attention_mask": np.ones((1, len(ids)), np.int64),
        "position_ids": positions[None],
        "cache_position": positions,
        "use_cache_branch": np.array([False]),
    }

    def empty(shape: list[int | str]) -> np.ndarray:
        return np.zeros([1] + [dim if isinstance(dim, int) else 0 for dim in shape[1:]], np.float32)

    return {
        i.name: known[i.name] if i.name in known else empty(i.shape) for i in session.get_inputs()
    }


def main(model: str, prompt: str, count: str, *rest: str) -> None:
    *encoder, folder = rest
    encoded = encode(encoder[0], json.loads(encoder[1])) if encoder else {}
    session = onnxruntime.InferenceSession(model)
    ids, steps = json.loads(prompt), []
    for _ in range(int(count)):
        logits = session.run(["logits"], feeds_for(session, ids, encoded))[0][0, -1]
        second, best = np.sort(logits)[-2:]
        ids.append(int(logits.argmax()))
        steps.append({"token": ids[-1], "lead": float(best - second)})
    Path(folder).mkdir()
    Path(folder, "greedy.json").write_text(json.dumps(steps))


if __name__ == "__main__":
    main(*sys.argv[1:])
