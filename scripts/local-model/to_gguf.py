"""Converts a Llama-style model from bfloat16 safetensors to 8-bit GGUF, for llama.cpp.

    python to_gguf.py MODEL_FOLDER OUT.gguf

conda-forge's llama.cpp ships no converter of its own.
"""

import json
import struct
import sys
from pathlib import Path
from typing import Any

import gguf
import numpy as np

Json = dict[str, Any]


def add_shape(writer: Any, config: Json) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def add_tokenizer(writer: Any, config: Json, tokenizer: Json) -> None:
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {added["content"] for added in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def add_tensors(writer: Any, config: Json, weights: bytes) -> None:
    start = 8 + struct.unpack("<Q", weights[:8])[0]
    index = json.loads(weights[8:start])
    index.pop("__metadata__", None)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, entry in index.items():
        shape = entry["shape"]
        halves = np.frombuffer(weights, "<u2", np.prod(shape), start + entry["data_offsets"][0])
        # A bfloat16 is the upper half of a float32.
        tensor = (halves.astype("<u4") << 16).view("<f4").reshape(shape)
        if heads := rotated.get(name.split(".")[-2]):
            # llama.cpp wants the two halves of each rotary head interleaved.
            tensor = tensor.reshape(heads, 2, -1, shape[1]).swapaxes(1, 2).reshape(shape)
        kind = gguf.GGMLQuantizationType["Q8_0" if tensor.ndim == 2 else "F32"]
        writer.add_tensor(
            names.get_name(name, (".weight",)), gguf.quantize(tensor, kind), raw_dtype=kind
        )


def convert(folder: Path, out: Path) -> None:
    config = json.loads((folder / "config.json").read_bytes())
    writer = gguf.GGUFWriter(out, "llama")
    add_shape(writer, config)
    add_tokenizer(writer, config, json.loads((folder / "tokenizer.json").read_bytes()))
    add_tensors(writer, config, (folder / "model.safetensors").read_bytes())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert(Path(sys.argv[1]), Path(sys.argv[2]))
