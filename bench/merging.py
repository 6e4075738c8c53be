"""merge beside PEFT, and fp8 and dequantizing alone, on a Llama of two depths: the peak should not grow."""

import shutil
import sys
from pathlib import Path

from measure import BIN, Command, Cost, build, measure, median, print_table

DEPTHS = (4, 16)
MAKE = """
import sys, peft, torch, transformers
torch.manual_seed(0)
config = transformers.LlamaConfig(
    hidden_size=2048, intermediate_size=8192, num_attention_heads=32, num_hidden_layers=int(sys.argv[2])
)
model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
model.save_pretrained(sys.argv[1] + "/base")
lora = peft.LoraConfig(r=32, target_modules="all-linear", init_lora_weights=False)
peft.get_peft_model(model, lora).save_pretrained(sys.argv[1] + "/adapter")
"""
PEFT = """
import sys, peft, transformers
model = transformers.AutoModelForCausalLM.from_pretrained(sys.argv[1])
peft.PeftModel.from_pretrained(model, sys.argv[2]).merge_and_unload().save_pretrained(sys.argv[3])
"""


def cost_of(command: Command, output: Path, repeats: int) -> Cost:
    costs = []
    for _ in range(repeats):
        shutil.rmtree(output, ignore_errors=True)
        costs.append(measure([*command, output]))
    return median(costs)


def rows_for(folder: Path, depth: int, repeats: int = 3) -> list[list[str]]:
    base, adapter, fp8, out = (folder / name for name in ("base", "adapter", "fp8", "out"))
    if not (adapter / "adapter_config.json").exists():
        measure([sys.executable, "-c", MAKE, folder, str(depth)])
    ckpt = BIN / "ckpt"
    peer = cost_of([sys.executable, "-c", PEFT, base, adapter], out, repeats)
    merge = cost_of([ckpt, "merge", base, adapter, "-o"], out, repeats)
    quantize = cost_of([ckpt, "quantize", base, "--adapter", adapter, "--type", "fp8", "-o"], fp8, repeats)
    dequantize = cost_of([ckpt, "cast", fp8, "--dequantize", "--dtype", "bf16", "-o"], out, repeats)
    shutil.rmtree(out)
    return [
        [str(depth), name, f"{cost.seconds:.2f} s", f"{cost.peak_mib:,.0f} MiB", ratio]
        for name, cost, ratio in [
            ("PEFT's merge_and_unload", peer, ""),
            ("merge", merge, f"{peer.seconds / merge.seconds:.1f}x"),
            ("quantize --adapter --type fp8", quantize, ""),
            ("cast --dequantize", dequantize, ""),
        ]
    ]


def run(work: Path) -> None:
    build("ckpt_cli")
    rows = [row for depth in DEPTHS for row in rows_for(work / f"merging-{depth}", depth)]
    print_table(["Layers", "Job", "Time", "Peak memory", "Speed beside PEFT"], rows)
