"""Writes GPTQ and AWQ folders with AutoRound, each with the weights that its layers unpack.

A program of its own, since importing AutoRound patches transformers.
"""

import sys
from pathlib import Path
from unittest import mock

import torch
import transformers
from safetensors.torch import load_file, save_file

# Only calibration needs it, and rounding to nearest has none.
sys.modules["datasets"] = mock.MagicMock(__spec__=None, __version__="4.0.0")

from auto_round import AutoRound  # noqa: E402
from auto_round.export.export_to_awq.utils import dequantize_gemm  # noqa: E402
from auto_round_extension.torch import qlinear_torch, qlinear_torch_zp  # noqa: E402

# The format, bits, group size and symmetry.
CASES = {
    "gptq-4": ("auto_gptq", 4, 32, True),
    "gptq-2": ("auto_gptq", 2, 64, False),
    "gptq-3": ("auto_gptq", 3, 32, False),
    "gptq-8": ("auto_gptq", 8, -1, True),
    "gptq-ordered": ("auto_gptq", 4, 32, False),
    "gptq-true-zeros": ("auto_round", 4, 32, False),
    "awq": ("auto_awq", 4, 32, False),
    "gpt2": ("auto_gptq", 4, 32, True),
}


def unpacked(parts, layout, bits, group_size):
    """[inputs, outputs]."""
    if layout == "auto_awq":
        return dequantize_gemm(parts["qweight"], parts["qzeros"], parts["scales"], bits, group_size)
    words, outputs = parts["qweight"].shape
    inputs = words * 32 // bits
    kind = qlinear_torch_zp if layout == "auto_gptq" else qlinear_torch
    layer = kind.QuantLinear(bits, group_size, inputs, outputs, bias=False, g_idx="g_idx" in parts)
    layer.load_state_dict({key: value for key, value in parts.items() if key != "bias"})
    return layer(torch.eye(inputs)).half()


def write(case, root):
    layout, bits, group_size, symmetric = CASES[case]
    if case == "gpt2":
        config = transformers.GPT2Config(vocab_size=64, n_embd=64, n_layer=1, n_head=2)
    else:
        # AutoRound's layer follows a g_idx only if it has no more outputs than inputs.
        width = 256 if case == "gptq-ordered" else 704
        sizes = dict(hidden_size=256, intermediate_size=width, num_attention_heads=2)
        config = transformers.LlamaConfig(vocab_size=64, num_hidden_layers=1, **sizes)
    model = transformers.AutoModelForCausalLM.from_config(config).half()
    model.save_pretrained(root / "plain")
    transformers.BertTokenizer(vocab={"[UNK]": 0}).save_pretrained(root / "plain")
    options = dict(bits=bits, group_size=group_size, sym=symmetric, iters=0, disable_opt_rtn=True)
    AutoRound(str(root / "plain"), **options).quantize_and_save(str(root / "saved"), format=layout)
    (file,) = (root / "saved").rglob("*.safetensors")
    folder = file.parent.rename(root / "quantized")

    state = load_file(folder / file.name)
    if case == "gptq-ordered":
        state |= {name: part[torch.randperm(len(part))] for name, part in state.items() if "g_idx" in name}
        save_file(state, folder / file.name)
    expected = {}
    for module in (name.removesuffix("qweight") for name in state if name.endswith(".qweight")):
        parts = {name.removeprefix(module): part for name, part in state.items() if name.startswith(module)}
        if case != "gptq-ordered":
            parts.pop("g_idx", None)
        weight = unpacked(parts, layout, bits, group_size)
        expected[module + "weight"] = (weight if case == "gpt2" else weight.T).contiguous()
    save_file(expected, root / "expected.safetensors")


if __name__ == "__main__":
    torch.manual_seed(0)
    for case in CASES:
        write(case, Path(sys.argv[1]) / case)
