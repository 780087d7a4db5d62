"""Exports with onnxruntime-genai's builder, and decodes with a plain loop on native onnxruntime."""

import contextlib
import io
import logging
import re
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnx
import onnxruntime
import tokenizers
import torch
import transformers as hf
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from onnxruntime_genai.models import builder
from safetensors.torch import load_file, save_file

Array: TypeAlias = NDArray[Any]

TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(int64)": np.int64}
# Native onnxruntime needs a buffer of at least a window for a layer that slides.
SLIDING_ROWS = 32


def add_mxfp4_experts(path: Path) -> None:
    """The builder takes gpt-oss's experts only in the 4-bit form in which they are published."""
    weights = load_file(path)
    for name, (experts, rows, columns) in [
        (name, weight.shape) for name, weight in weights.items() if name.endswith("_proj")
    ]:
        blocks = (experts, columns, rows // 32)
        weights[f"{name}_blocks"] = torch.randint(256, (*blocks, 16), dtype=torch.uint8)
        weights[f"{name}_scales"] = torch.full(blocks, 122, dtype=torch.uint8)
    save_file(weights, path, {"format": "pt"})


def save_checkpoint(model: Any, folder: Path) -> None:
    """Saves a Transformers model as the builder reads it, with a tokenizer of numbers."""
    model.save_pretrained(folder)
    if model.config.model_type == "gpt_oss":
        add_mxfp4_experts(folder / "model.safetensors")
    ids = range(model.get_input_embeddings().num_embeddings)
    words = tokenizers.models.WordLevel({str(id): id for id in ids}, unk_token="0")
    tokenizer = tokenizers.Tokenizer(words)
    hf.PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="2").save_pretrained(folder)


def build(checkpoint: Path, folder: Path, provider: str, *options: str) -> Path:
    """Exports a checkpoint with 4-bit weights, and gives the model's path."""
    logging.disable(logging.INFO)
    arguments = (None, str(checkpoint), str(folder), "int4", provider, str(checkpoint / "cache"))
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        extra = builder.parse_extra_options(*arguments, ["hf_token=false", *options])
        config = extra["hf_details"]["hf_config"]
        if config.model_type == "gemma3_text":
            # The builder reads Gemma's two rotary bases from where Transformers 4 had them.
            by_layer = config.rope_parameters
            config.rope_local_base_freq = by_layer["sliding_attention"]["rope_theta"]
            config.rope_parameters = by_layer["full_attention"]
        builder.create_model(*arguments, **extra)
    return folder / "model.onnx"


def save_embedding(table: Array, path: Path) -> None:
    """Writes the model that turns ids into float32 embeddings."""
    dims = ["batch_size", "sequence_length"]
    declare = helper.make_tensor_value_info
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "input_ids"], ["inputs_embeds"])],
        "embedding",
        [declare("input_ids", onnx.TensorProto.INT64, dims)],
        [declare("inputs_embeds", onnx.TensorProto.FLOAT, [*dims, table.shape[1]])],
        [numpy_helper.from_array(table, "table")],
    )
    opsets = [helper.make_opsetid("", 21)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)


def decode(
    path: Path,
    table: Array,
    prompt: list[int],
    count: int,
    head_size: int,
    media: tuple[int, Array] | None = None,
    positions: Array | None = None,
) -> list[dict[str, float]]:
    """Native onnxruntime's greedy tokens, and by how much each beat the next best.

    The prompt is read in one run. `media` is a token and the rows that take its places, and
    `positions` has the prompt's three rows.
    """
    session = onnxruntime.InferenceSession(path)
    inputs = {item.name: item for item in session.get_inputs()}
    sizes = {"batch_size": 1, "past_sliding_length": SLIDING_ROWS, "kv_cache_dim": head_size}
    state = {
        name: np.zeros([dim if isinstance(dim, int) else sizes.get(dim, 0) for dim in item.shape])
        for name, item in inputs.items()
        if name.startswith("past")
    }
    presents = [re.sub("^past(_key_values)?", "present", name) for name in state]
    ids, embeddings, total = prompt, table[prompt], len(prompt)
    if media:
        embeddings[np.array(prompt) == media[0]] = media[1].reshape(-1, table.shape[1])
    if positions is None:
        positions = np.tile(np.arange(total), (3, 1))
    has_rows = "position_ids" in inputs and len(inputs["position_ids"].shape) == 3
    steps = []
    for _ in range(count):
        known = state | {
            "input_ids": np.array([ids]),
            "inputs_embeds": embeddings[None],
            "attention_mask": np.ones((1, total)),
            "position_ids": positions[:, None] if has_rows else positions[:1],
        }
        feeds = {name: known[name].astype(TYPES[item.type]) for name, item in inputs.items()}
        logits, *results = session.run(["logits", *presents], feeds)
        state = dict(zip(state, results, strict=True))
        second, best = np.argsort(logits[0, -1], stable=True)[-2:]
        lead = float(logits[0, -1, best]) - float(logits[0, -1, second])
        steps.append({"token": int(best), "lead": lead})
        ids, embeddings, total = [int(best)], table[[best]], total + 1
        positions = np.full((3, 1), positions.max() + 1)
    return steps
