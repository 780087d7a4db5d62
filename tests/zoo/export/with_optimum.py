"""usage: with_optimum.py SOURCE TASK FOLDER

Exports a model as Optimum does for the web. SOURCE is a folder of weights, or the name of an
architecture, which then gets a small size and random weights.
"""

import sys
from pathlib import Path

import torch
import transformers
from optimum.exporters.onnx import onnx_export_from_model

CLASSES = {
    "text-generation": transformers.AutoModelForCausalLM,
    "text2text-generation": transformers.AutoModelForSeq2SeqLM,
    "automatic-speech-recognition": transformers.AutoModelForSpeechSeq2Seq,
}
SMALL = {
    "vocab_size": 300,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "initializer_range": 0.5,
}


def main(source: str, task: str, folder: str) -> None:
    if Path(source).is_dir():
        model = CLASSES[task].from_pretrained(source)
    else:
        torch.manual_seed(0)
        model = CLASSES[task].from_config(transformers.AutoConfig.for_model(source, **SMALL))
    onnx_export_from_model(model.eval(), folder, task=f"{task}-with-past", do_validation=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
