"""usage: genai_families.py FOLDER

Exports a small random model of each of today's families with onnxruntime-genai's builder: whole for
the CPU, and in two parts for WebGPU. cases.json lists prompts with native onnxruntime's tokens.
"""

import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers as hf
from genai import Array, build, decode, save_checkpoint, save_embedding

VOCABULARY, WIDTH, HEAD_SIZE, COUNT = 192, 128, 32, 10
IMAGE_TOKEN = VOCABULARY - 1
SPECIAL = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
SMALL = SPECIAL | {
    "vocab_size": VOCABULARY,
    "hidden_size": WIDTH,
    "head_dim": HEAD_SIZE,
    "intermediate_size": 192,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 1024,
    "initializer_range": 0.2,
}
SLIDING = {"sliding_window": 12, "layer_types": ["sliding_attention", "full_attention"]}
LINEAR = {
    "layer_types": ["linear_attention", "full_attention"],
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 32,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
}
# The tables change within the prompt, after its first chunk.
LONG_ROPE = {
    "original_max_position_embeddings": 280,
    "partial_rotary_factor": 0.5,
    "rope_parameters": {
        "type": "longrope",
        "rope_theta": 1e4,
        "short_factor": [1.0] * 8,
        "long_factor": [1.5 + index for index in range(8)],
    },
}


def with_vision(config: Any, rope: dict[str, Any], **text: Any) -> Any:
    rope = {"rope_type": "default", "rope_theta": 1e4} | rope
    tower = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2}
    return config(
        text_config=SMALL | text | {"rope_parameters": rope},
        vision_config=tower | {"out_hidden_size": WIDTH},
        **SPECIAL,
    )


FAMILIES: dict[str, Callable[[], Any]] = {
    "qwen3": lambda: hf.Qwen3ForCausalLM(hf.Qwen3Config(**SMALL, tie_word_embeddings=True)),
    "gemma3": lambda: hf.Gemma3ForCausalLM(hf.Gemma3TextConfig(**SMALL, **SLIDING)),
    "lfm2": lambda: hf.Lfm2ForCausalLM(
        hf.Lfm2Config(**SMALL, layer_types=["conv", "full_attention"])
    ),
    "phi4-mini": lambda: hf.Phi3ForCausalLM(hf.Phi3Config(**SMALL, **LONG_ROPE)),
    "gpt-oss": lambda: hf.GptOssForCausalLM(
        hf.GptOssConfig(**SMALL, **SLIDING, num_local_experts=4, num_experts_per_tok=2)
    ),
    "qwen2.5-vl": lambda: hf.Qwen2_5_VLForConditionalGeneration(
        with_vision(hf.Qwen2_5_VLConfig, {"mrope_section": [4, 6, 6], "mrope_interleaved": False})
    ),
    "qwen3-vl": lambda: hf.Qwen3VLForConditionalGeneration(
        with_vision(hf.Qwen3VLConfig, {"mrope_section": [6, 5, 5], "mrope_interleaved": True})
    ),
    "qwen3.5": lambda: hf.Qwen3_5ForConditionalGeneration(
        with_vision(
            hf.Qwen3_5Config,
            {"mrope_section": [3, 3, 2], "mrope_interleaved": True, "partial_rotary_factor": 0.5},
            **LINEAR,
        )
    ),
}


def picture_case(model: Any, path: Path, table: Array) -> dict[str, Any]:
    """A prompt with two pictures, whose positions are Transformers' own."""
    grids = [[1, 2, 3], [1, 4, 2]]
    prompt = [5, 6, *[IMAGE_TOKEN] * 6, 7, 8, 9, *[IMAGE_TOKEN] * 8, 10, 11]
    ids, merged = torch.tensor([prompt]), model.config.vision_config.spatial_merge_size
    patches = torch.tensor(grids) * torch.tensor([1, merged, merged])
    found, _ = model.model.get_rope_index(ids, (ids == IMAGE_TOKEN).int(), image_grid_thw=patches)
    positions = found[:, 0].numpy()
    rows = [torch.randn(int(np.prod(grid)), WIDTH).numpy() / 4 for grid in grids]
    media = (IMAGE_TOKEN, np.concatenate(rows))
    return {
        "prompt": prompt,
        "positions": positions.tolist(),
        "media": [
            {"token": IMAGE_TOKEN, "grid": grid, "rows": own.tolist()}
            for grid, own in zip(grids, rows, strict=True)
        ],
        "steps": decode(path, table, prompt, COUNT, HEAD_SIZE, media, positions),
    }


def export_family(name: str, folder: Path, scratch: Path) -> list[dict[str, Any]]:
    torch.manual_seed(0)
    model = FAMILIES[name]()
    save_checkpoint(model, scratch)
    table = model.get_input_embeddings().weight.detach().numpy()
    prompt = torch.randint(3, IMAGE_TOKEN, (330 if name == "phi4-mini" else 20,)).tolist()

    whole = build(scratch, folder / name, "cpu")
    # The builder's Gemma for WebGPU mixes float types at its last matmul, so nothing runs it.
    provider = "cpu" if name == "gemma3" else "webgpu"
    parts = build(scratch, folder / f"{name}-in-parts", provider, "exclude_embeds=true").parent
    save_embedding(table, parts / "embed.onnx")
    # Native onnxruntime has the norms of queries and keys inside attention on WebGPU alone.
    options = ("exclude_embeds=true", "fuse_qk_norm_gqa=false")
    reference = build(scratch, scratch / "unfused", provider, *options)

    cases = [
        {"name": own, "prompt": prompt, "steps": decode(path, table, prompt, COUNT, HEAD_SIZE)}
        for own, path in [(name, whole), (parts.name, reference)]
    ]
    if hasattr(model.config, "vision_config"):
        cases.append({"name": parts.name} | picture_case(model, reference, table))
    return cases


def main(folder: str) -> None:
    hf.logging.disable_progress_bar()
    hf.logging.set_verbosity_error()
    cases = []
    for name in FAMILIES:
        with tempfile.TemporaryDirectory() as scratch:
            cases += export_family(name, Path(folder), Path(scratch))
    Path(folder, "cases.json").write_text(json.dumps(cases))


if __name__ == "__main__":
    main(*sys.argv[1:])
