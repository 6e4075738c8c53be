"""Measure ckpt beside its peers, in one run on one machine. `./dev bench` provides the tools."""

import argparse
import importlib
from itertools import takewhile
from pathlib import Path

from measure import describe_machine

# Each is a module here with `run(work: Path) -> None`, which builds what it needs and prints a table.
BENCHMARKS = {
    "toolkit": "inspect, diff, shrink, convert and average on the 175m pair, beside PyTorch",
    "memory": "peak memory on the 615m pair and in each format, and a round trip of over 4 GiB",
    "growth": "many tensors beside PyTorch, and time and memory from ten thousand to a million",
    "load": "ckpt.load from Python on the 3 GB file, beside torch.load and safetensors",
    "runs": "du on 1,000 checkpoints, beside a PyTorch script that maps each one",
    "pack": "pack and unpack beside ZipNN and zstd, and differences beside XOR",
    "merging": "merge beside PEFT, fp8 and dequantizing, on a Llama of two depths",
    "quantize": "quantize from a folder to GGUF, beside llama-quantize on a file that is converted already",
    "training": "preprocess on 100 copies of Multi30k, beside fairseq",
    "speed": "training each family, translating and starting, beside fairseq",
    "precision": "search in fp32 and int8 beside CTranslate2, and training in bf16 beside fp32",
    "scale": "start-up and memory of training on 1 to 100 million pairs and 1 TB, beside fairseq",
    "fitting": "the memory options beside fairseq, the --dry-run estimate, and memory over 2,000 updates",
    "kernels": "the inner loops on each instruction set",
    "operations": "the operations that one update asks of a GPU, counted on the CPU, beside fairseq",
    "gpu": "training transformer-big on a GPU, beside PyTorch",
    "gui": "the time until the window shows the 3 GB file, and a keystroke among 100,000 tensors",
}
# These take flags after their name, such as --help, and `run` gets them too.
WITH_FLAGS = ("speed", "precision", "fitting", "gpu")


def main() -> None:
    listing = "\n".join(f"  {name:10} {about}" for name, about in BENCHMARKS.items())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=listing, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--work", type=Path, required=True, help="a folder for large inputs, which are kept")
    parser.add_argument("names", nargs=argparse.REMAINDER, help="the benchmarks to run (default: all)")
    args = parser.parse_args()
    names = list(takewhile(lambda word: not word.startswith("-"), args.names))
    flags = args.names[len(names) :]
    if flags and (len(names) != 1 or names[0] not in WITH_FLAGS):
        parser.error(f"flags may follow a single name, and only one of these: {', '.join(WITH_FLAGS)}")
    if unknown := set(names) - set(BENCHMARKS):
        parser.error(f"no such benchmark: {', '.join(sorted(unknown))}")

    args.work.mkdir(parents=True, exist_ok=True)
    print(describe_machine())
    for name in names or BENCHMARKS:
        print(f"\n## {name}: {BENCHMARKS[name]}\n", flush=True)
        importlib.import_module(name).run(args.work, *flags)


if __name__ == "__main__":
    main()
