"""Fetch a small model and write it as GGUF, for llama.cpp. `llama-server` runs this."""

import argparse
import json
import re
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def fetched(name):
    return Path(hf_hub_download(MODEL, name))


def tensors(path):
    """A safetensors file: a header's length, the header, the data. NumPy has no bf16 to read it."""
    data = np.memmap(path, np.uint8, "r")
    start = 8 + int.from_bytes(data[:8].tobytes(), "little")
    header = json.loads(data[8:start].tobytes())
    header.pop("__metadata__", None)
    for name, entry in header.items():
        if entry["dtype"] != "BF16":
            raise SystemExit(f"{path}: {name} is {entry['dtype']}, and only BF16 is read.")
        first, end = entry["data_offsets"]
        yield name, data[start + first : start + end].view("<u2").reshape(entry["shape"])


def paired(weight, heads):
    """RoPE turns row i of a head with row i + half here, but with its neighbour in llama.cpp."""
    rows, columns = weight.shape
    return weight.reshape(heads, 2, -1, columns).swapaxes(1, 2).reshape(rows, columns)


def add_weights(writer, config, layers):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, bits in tensors(fetched("model.safetensors")):
        if (layer := re.search(r"layers\.(\d+)\.", name)) and int(layer[1]) >= layers:
            continue
        # bf16 is the upper half of a float32.
        weight = (bits.astype(np.uint32) << 16).view(np.float32)
        if count := heads.get(name.split(".")[-2]):
            weight = paired(weight, count)
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), weight)


def add_shape(writer, config, layers):
    writer.add_block_count(layers)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)


def add_tokenizer(writer, config):
    tokenizer = json.loads(fetched("tokenizer.json").read_bytes())
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    kinds = [gguf.TokenType.CONTROL if one in special else gguf.TokenType.NORMAL for one in tokens]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_token_merges([one if isinstance(one, str) else " ".join(one) for one in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    settings = json.loads(fetched("tokenizer_config.json").read_bytes())
    writer.add_chat_template(settings["chat_template"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument(
        "--layers", type=int, help="Keep the first few: fast, but it talks nonsense."
    )
    options = parser.parse_args()
    if options.out.exists():
        parser.error(f"{options.out} exists, and is kept.")
    config = json.loads(fetched("config.json").read_bytes())
    layers = config["num_hidden_layers"] if options.layers is None else options.layers
    if not 1 <= layers <= config["num_hidden_layers"]:
        parser.error(f"the model has 1 to {config['num_hidden_layers']} layers.")

    partial = options.out.with_name(f".{options.out.name}.part")
    writer = gguf.GGUFWriter(partial, "llama")
    writer.add_name(f"{MODEL}, {layers} layers")
    add_shape(writer, config, layers)
    add_tokenizer(writer, config)
    add_weights(writer, config, layers)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    partial.replace(options.out)


if __name__ == "__main__":
    main()
