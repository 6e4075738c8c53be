"""Make the pictures of the window in docs/images, from released models and from runs that it trains."""

import argparse
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import torch
from huggingface_hub import snapshot_download
from PIL import Image

ROOT = Path(__file__).resolve().parent.parent
MODELS = {
    "distilbert": "distilbert/distilbert-base-uncased",
    "distilbert-sst2": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
}
PICTURES = {
    "compare.png": ["distilbert", "distilbert-sst2", "--theme", "light"],
    "explore.png": [
        "distilbert",
        "--select",
        "distilbert.transformer.layer.0.attention.q_lin.weight",
        "--theme",
        "dark",
    ],
    "runs.png": ["runs", "--theme", "light"],
}


def train(folder: Path, width: int, epochs: int) -> None:
    """Fits a small network to noisy data for long enough to overfit, and saves every epoch."""
    torch.manual_seed(0)
    inputs = torch.randn(1024, 16)
    targets = inputs.sin().sum(1, keepdim=True) + torch.randn(1024, 1)
    model = torch.nn.Sequential(
        torch.nn.Linear(16, width),
        torch.nn.GELU(),
        torch.nn.Linear(width, width),
        torch.nn.GELU(),
        torch.nn.Linear(width, 1),
    )
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-4)
    folder.mkdir(parents=True)
    for epoch in range(1, epochs + 1):
        for batch in torch.randperm(768).split(64):
            optimizer.zero_grad()
            torch.autograd.backward(torch.nn.functional.mse_loss(model(inputs[batch]), targets[batch]))
            optimizer.step()
        loss = torch.nn.functional.mse_loss(model(inputs[768:]), targets[768:]).item()
        state = {
            "model": model.state_dict(),
            "optimizer": optimizer.state_dict(),
            "epoch": epoch,
            "val_loss": loss,
        }
        torch.save(state, folder / f"epoch_{epoch}.pt")


def make_inputs(work: Path) -> None:
    """Under short names, since the window shows them."""
    for name, repository in MODELS.items():
        snapshot_download(
            repository,
            allow_patterns=["config.json", "model.safetensors", "vocab.txt"],
            local_dir=work / name,
        )
        shutil.rmtree(work / name / ".cache")
    for width, epochs in ((512, 12), (384, 9), (256, 14)):
        train(work / "runs" / f"width-{width}", width, epochs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", nargs="?", type=Path, default=ROOT / "docs" / "images")
    output = parser.parse_args().output
    program = Path(os.environ.get("CKPT_BIN", ROOT / "build" / "bin")).resolve() / "ckpt-gui"
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        make_inputs(work)
        for name, arguments in PICTURES.items():
            subprocess.run([program, *arguments, "--screenshot", name], cwd=work, check=True)
            picture = Image.open(work / name).convert("RGB")
            picture.quantize(255, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(
                output / name, optimize=True
            )


if __name__ == "__main__":
    main()
