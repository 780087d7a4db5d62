"""usage: beams.py CHECKPOINT CASES FOLDER

Writes to beams.json the tokens that Transformers' beam search gives for an encoder-decoder.
CASES is JSON: a list of { ids, beams, lengthPenalty, repetitionPenalty, maxTokens }.
"""

import json
import sys
from pathlib import Path
from typing import Any

import torch
import transformers


def search(model: Any, case: dict[str, Any]) -> list[int]:
    [found] = model.generate(
        torch.tensor([case["ids"]]),
        num_beams=case["beams"],
        length_penalty=float(case.get("lengthPenalty", 1)),
        repetition_penalty=float(case.get("repetitionPenalty", 1)),
        max_new_tokens=case["maxTokens"],
    ).tolist()
    return [token for token in found[1:] if token != model.config.eos_token_id]


def main(checkpoint: str, cases: str, folder: str) -> None:
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(checkpoint)
    results = [search(model, case) for case in json.loads(cases)]
    Path(folder).mkdir()
    Path(folder, "beams.json").write_text(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
