"""usage: genai_widths.py FAMILY FOLDER

Exports a random model with the widths of a published one, for the benchmark: in float32 as for the
CPU, and in float16 as for WebGPU. It has fewer layers, and a vocabulary cut in about that ratio.
"""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers as hf
from genai import build, save_checkpoint


def sizes(width: int, inner: int, heads: tuple[int, int, int], layers: list[str]) -> dict[str, Any]:
    """`heads` has the query heads, the key and value heads, and their size."""
    return {
        "hidden_size": width,
        "intermediate_size": inner,
        "num_attention_heads": heads[0],
        "num_key_value_heads": heads[1],
        "head_dim": heads[2],
        "layer_types": layers,
        "num_hidden_layers": len(layers),
        "vocab_size": 32768,
        "max_position_embeddings": 4096,
        "pad_token_id": 0,
        "bos_token_id": 1,
        "eos_token_id": 2,
    }


FULL, SLIDING, LINEAR = "full_attention", "sliding_attention", "linear_attention"
QWEN3_5 = sizes(1024, 3584, (8, 2, 256), [LINEAR] * 3 + [FULL]) | {
    "linear_key_head_dim": 128,
    "linear_value_head_dim": 128,
    "linear_num_key_heads": 16,
    "linear_num_value_heads": 16,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 1e7,
        "mrope_section": [11, 11, 10],
        "mrope_interleaved": True,
        "partial_rotary_factor": 0.25,
    },
}
TOWER = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2}

FAMILIES: dict[str, Callable[[], Any]] = {
    "qwen3-0.6b": lambda: hf.Qwen3ForCausalLM(
        hf.Qwen3Config(**sizes(1024, 3072, (16, 8, 128), [FULL] * 6))
    ),
    "qwen3.5-0.8b": lambda: hf.Qwen3_5ForConditionalGeneration(
        hf.Qwen3_5Config(text_config=QWEN3_5, vision_config=TOWER, bos_token_id=1, eos_token_id=2)
    ),
    "gemma3-1b": lambda: hf.Gemma3ForCausalLM(
        hf.Gemma3TextConfig(
            **sizes(1152, 6912, (4, 1, 256), [SLIDING] * 5 + [FULL]), sliding_window=512
        )
    ),
    "lfm2-350m": lambda: hf.Lfm2ForCausalLM(
        hf.Lfm2Config(**sizes(1024, 6656, (16, 8, 64), ["conv", "conv", FULL] * 2))
    ),
    "gpt-oss-20b": lambda: hf.GptOssForCausalLM(
        hf.GptOssConfig(
            **sizes(2880, 2880, (64, 8, 64), [SLIDING]) | {"vocab_size": 8192},
            num_local_experts=32,
            num_experts_per_tok=4,
        )
    ),
}


def main(family: str, folder: str) -> None:
    hf.logging.disable_progress_bar()
    hf.logging.set_verbosity_error()
    torch.manual_seed(0)
    # Native onnxruntime has the norms of queries and keys inside attention on WebGPU alone.
    options = ("prune_lm_head=true", "fuse_qk_norm_gqa=false")
    with tempfile.TemporaryDirectory() as scratch:
        save_checkpoint(FAMILIES[family](), Path(scratch))
        for form, provider in [("float32", "cpu"), ("float16", "webgpu")]:
            build(Path(scratch), Path(folder, form), provider, *options)


if __name__ == "__main__":
    main(*sys.argv[1:])
