"""usage: genai_smolvlm.py CHECKPOINT PICTURE QUESTION FOLDER

Exports SmolVLM in three parts: its vision encoder by PyTorch, its embedding table, and its decoder
by onnxruntime-genai's builder. case.json has native onnxruntime's answer about the picture, whose
pixels are in pixels.bin.
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
import transformers as hf
from genai import build, decode, save_embedding
from PIL import Image

SIDE, IMAGE_TOKENS, COUNT = 512, 64, 16


class Vision(torch.nn.Module):
    """For whole tiles, whose patches need no mask and have every position in order."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.tower, self.connector = model.vision_model, model.connector

    def forward(self, pixel_values: torch.Tensor) -> torch.Tensor:
        embeddings = self.tower.embeddings
        patches = embeddings.patch_embedding(pixel_values.flatten(0, 1)).flatten(2).transpose(1, 2)
        hidden = self.tower.encoder(patches + embeddings.position_embedding.weight)[0]
        return self.connector(self.tower.post_layernorm(hidden))


def export_decoder(model: Any, tokenizer: Any, folder: Path) -> Path:
    config = model.config.text_config
    config.architectures, config.tie_word_embeddings = ["LlamaForCausalLM"], False
    with torch.device("meta"):
        llama = hf.LlamaForCausalLM(config)
    llama.model, llama.lm_head = model.model.text_model, model.lm_head
    with tempfile.TemporaryDirectory() as scratch:
        llama.save_pretrained(scratch)
        tokenizer.save_pretrained(scratch)
        return build(Path(scratch), folder, "cpu", "exclude_embeds=true", "accuracy_level=0")


def main(checkpoint: str, picture: str, question: str, output: str) -> None:
    folder = Path(output)
    model = hf.Idefics3ForConditionalGeneration.from_pretrained(
        checkpoint, dtype=torch.float32, attn_implementation="eager"
    ).eval()
    tokenizer = hf.PreTrainedTokenizerFast.from_pretrained(checkpoint)
    decoder = export_decoder(model, tokenizer, folder)
    table = model.get_input_embeddings().weight.detach().numpy()
    save_embedding(table, folder / "embed_tokens.onnx")

    image = np.asarray(Image.open(picture).convert("RGB").resize((SIDE, SIDE)), np.float32)
    pixels = np.ascontiguousarray(image.transpose(2, 0, 1)[None, None] / 127.5 - 1)
    pixels.tofile(folder / "pixels.bin")
    vision = folder / "vision_encoder.onnx"
    names = {"input_names": ["pixel_values"], "output_names": ["image_features"]}
    with torch.no_grad():
        torch.onnx.export(
            Vision(model.model), (torch.tensor(pixels),), vision, dynamo=False, **names
        )
    [features] = onnxruntime.InferenceSession(vision).run(None, {"pixel_values": pixels})

    around = "<fake_token_around_image>"
    tile = f"{around}<global-img>{'<image>' * IMAGE_TOKENS}{around}"
    text = f"<|im_start|>User:{tile}{question}<end_of_utterance>\nAssistant:"
    prompt = tokenizer.encode(text, add_special_tokens=False)
    token = model.config.image_token_id
    steps = decode(
        decoder, table, prompt, COUNT, model.config.text_config.head_dim, (token, features)
    )
    answer = tokenizer.decode([int(step["token"]) for step in steps])
    case = {"prompt": prompt, "token": token, "steps": steps, "answer": answer}
    (folder / "case.json").write_text(json.dumps(case))


if __name__ == "__main__":
    main(*sys.argv[1:])
