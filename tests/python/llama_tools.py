"""llama.cpp's programs, and a real model for them. The tests and the benchmarks share these."""

import ctypes
import json
import os
import shutil
import struct
import subprocess
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401 (safetensors then reads bfloat16)
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

ROOT = Path(__file__).resolve().parents[2]
LLAMA = Path(os.environ.get("TENSLATE_LLAMA", ROOT / "build" / "llama"))
DATA = Path(os.environ.get("TENSLATE_BENCH_DATA", ROOT / "build" / "bench-data"))
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def llama(program, *arguments):
    """All that llama-PROGRAM prints."""
    command = [LLAMA / "bin" / f"llama-{program}", *map(str, arguments)]
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
    )
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout + done.stderr


def ggml():
    return ctypes.CDLL(str(LLAMA / "lib" / "libggml-base.so"))


def read_json(name):
    return json.loads(Path(hf_hub_download(MODEL, name)).read_text())


def add_settings(writer, config):
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)


def add_tokenizer(writer, config):
    tokenizer = read_json("tokenizer.json")
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    kinds = gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.CONTROL if t in special else kinds.NORMAL for t in tokens])
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(read_json("tokenizer_config.json")["chat_template"])


def write_model(path):
    config = read_json("config.json")
    writer = gguf.GGUFWriter(path, "llama")
    add_settings(writer, config)
    add_tokenizer(writer, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    half_head = config["hidden_size"] // config["num_attention_heads"] // 2
    for name, values in load_file(hf_hub_download(MODEL, "model.safetensors")).items():
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # llama.cpp rotates neighbouring rows, and transformers the two halves of a head.
            values = (
                values.reshape(-1, 2, half_head, values.shape[1])
                .swapaxes(1, 2)
                .reshape(values.shape)
            )
        plain = values.astype(np.float32).astype(np.float16 if values.ndim > 1 else np.float32)
        writer.add_tensor(names.get_name(name, [".weight"]), plain)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_long_rows(path):
    shutil.copyfile(model(), path)
    with open(path, "r+b") as file:
        for tensor in gguf.GGUFReader(model()).tensors:
            if len(tensor.shape) == 2 and tensor.shape[0] % 256:
                file.seek(tensor.field.offset + 8 + len(tensor.name) + 4)
                file.write(struct.pack("<QQ", 768, tensor.n_elements // 768))


def cached(name, make):
    path = DATA / "smollm2" / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        make(partial)
        partial.rename(path)
    return path


def model():
    """SmolLM2-135M in float16. Most of its rows are 576 long, which no K-quant fits."""
    return cached("f16.gguf", write_model)


def long_rows():
    """The same values as rows of 768. It can be quantised, but no longer runs."""
    return cached("rows768.gguf", write_long_rows)
