"""Downloads a small chat model, and writes it to the given file in the format that llama.cpp reads."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy
from huggingface_hub import hf_hub_download

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
Json = dict[str, Any]


def settings(name: str) -> Json:
    found: Json = json.loads(Path(hf_hub_download(MODEL, name)).read_text())
    return found


def tensors() -> Iterator[tuple[str, Any]]:
    """Each tensor as 32-bit floats. The file has bfloat16, which is their upper half."""
    file = Path(hf_hub_download(MODEL, "model.safetensors")).read_bytes()
    start = 8 + int.from_bytes(file[:8], "little")
    for name, about in json.loads(file[8:start]).items():
        if name != "__metadata__":
            first, end = about["data_offsets"]
            halves = numpy.frombuffer(file[start + first : start + end], numpy.uint16)
            yield name, (halves.astype(numpy.uint32) << 16).view(numpy.float32).reshape(about["shape"])


def add_shape(writer: Any, config: Json) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def add_tokenizer(writer: Any, config: Json) -> None:
    tokenizer = settings("tokenizer.json")
    numbers = tokenizer["model"]["vocab"]
    tokens = sorted(numbers, key=numbers.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_chat_template(settings("tokenizer_config.json")["chat_template"])


def add_weights(writer: Any, config: Json) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, tensor in tensors():
        if count := heads.get(name.split(".")[-2]):
            # llama.cpp rotates neighbouring rows, where the model rotates each head's two halves.
            tensor = tensor.reshape(count, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
        stored = tensor.astype(numpy.float16) if tensor.ndim == 2 else tensor
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), stored)


def main() -> None:
    config = settings("config.json")
    writer = gguf.GGUFWriter(sys.argv[1], "llama")
    add_shape(writer, config)
    add_tokenizer(writer, config)
    add_weights(writer, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


main()
