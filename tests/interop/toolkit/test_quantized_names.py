"""The layers that transformers takes for quantized, after it has renamed them, are those that ckpt quantized.

The models are on the meta device, and the files hold small stand-ins under their stored names.
"""

import json
import subprocess

import pytest
import torch
import transformers
from compressed_tensors.utils.match import match_name
from safetensors.torch import save_file
from toolkit import BIN
from transformers.core_model_loading import revert_weight_conversion

QUANTIZED = """llama llava qwen2_vl phimoe modernbert vit deit beit swin segformer detr conditional_detr
    rt_detr audio-spectrogram-transformer nomic_bert jina_embeddings_v3 hrm_text hy_v3"""
REFUSED = "zamba2 ibert clvp cohere_asr qianfan_ocr timesfm2_5 d_fine lw_detr llama4_text"


@pytest.mark.parametrize("model_type", [*QUANTIZED.split(), *REFUSED.split()])
def test_ignore_lists_what_is_not_quantized(model_type, tmp_path):
    config = transformers.AutoConfig.for_model(model_type)
    with torch.device("meta"):
        model = transformers.AutoModel.from_config(config)
    stored = revert_weight_conversion(model, dict(model.state_dict()))
    matrices = {name: torch.ones(2, 2) for name, weight in stored.items() if weight.ndim == 2}
    config.save_pretrained(tmp_path / "in")
    save_file(matrices, tmp_path / "in/model.safetensors")
    linear = {name: each for name, each in model.named_modules() if isinstance(each, torch.nn.Linear)}

    for keep in ([], ["--keep", "*.1.*"]):
        flags = ["-o", tmp_path / "out", "--type", "int8", "--force", "--json", *keep]
        found = json.loads(
            subprocess.run([BIN / "ckpt", "quantize", tmp_path / "in", *flags], capture_output=True).stdout
        )
        if "error" in found:
            assert "would misread" in found["error"]["message"] and (keep or model_type in REFUSED.split())
            continue
        ignore = json.loads((tmp_path / "out/config.json").read_text())["quantization_config"]["ignore"]
        expected = [
            each for name, each in linear.items() if not any(match_name(name, glob) for glob in ignore)
        ]
        # Counted by their values, since transformers also splits and joins layers.
        assert sum(stored[each["name"]].numel() for each in found["quantized"]) == sum(
            each.weight.numel() for each in expected
        )
