"""Trains transformer-big in plain PyTorch on a GPU, and logs each update as `ckpt train` does.

It is what a careful user writes: nn.Transformer with fused attention, batches of like length that are
ready in pinned memory, autocast, and fused Adam.
"""

import argparse
import json
import math
import random
from pathlib import Path

import torch
from torch import Tensor, nn

PAD, EOS, FIRST_WORD = 1, 2, 4
WIDTH = 1024


class Translator(nn.Module):
    def __init__(self, symbols: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(symbols, WIDTH, PAD)
        nn.init.normal_(self.embedding.weight, std=WIDTH**-0.5)
        angles = torch.arange(1024).outer(10000 ** -torch.linspace(0, 1, WIDTH // 2))
        self.sinusoids = nn.Buffer(torch.cat([angles.sin(), angles.cos()], 1))
        self.dropout = nn.Dropout(0.3)
        self.layers = nn.Transformer(WIDTH, 16, 6, 6, 4096, 0.3, batch_first=True)
        for layer in [*self.layers.encoder.layers, *self.layers.decoder.layers]:
            layer.dropout = nn.Identity()  # the recipe drops no activations
        for module in self.modules():
            if isinstance(module, nn.MultiheadAttention):
                module.dropout = 0.1

    def embed(self, tokens: Tensor) -> Tensor:
        embedded: Tensor = self.embedding(tokens) * math.sqrt(WIDTH) + self.sinusoids[: tokens.size(1)]
        return self.dropout.forward(embedded)

    def forward(self, source: Tensor, earlier: Tensor) -> Tensor:
        padding = source == PAD
        features = self.layers(
            self.embed(source),
            self.embed(earlier),
            tgt_mask=nn.Transformer.generate_square_subsequent_mask(earlier.size(1), source.device),
            tgt_is_causal=True,
            src_key_padding_mask=padding,
            memory_key_padding_mask=padding,
        )
        return nn.functional.linear(features, self.embedding.weight)


def padded(sentences: list[list[int]]) -> Tensor:
    width = max(map(len, sentences))
    return torch.tensor([row + [PAD] * (width - len(row)) for row in sentences]).pin_memory()


def make_batches(folder: Path, max_tokens: int, count: int) -> list[tuple[Tensor, ...]]:
    """As fairseq makes them: sorted by length, in multiples of 8 sentences, and then shuffled."""
    sides = [(folder / f"train.{side}").read_text().splitlines() for side in "ab"]
    sources, targets = (
        [[FIRST_WORD + int(word) for word in line.split()] for line in side] for side in sides
    )
    groups: list[list[int]] = [[]]
    longest = 0
    for index in sorted(range(len(sources)), key=lambda index: (len(sources[index]), len(targets[index]))):
        longest = max(longest, len(sources[index]) + 1, len(targets[index]) + 1)
        if (len(groups[-1]) + 1) * longest > max_tokens:
            kept = len(groups[-1]) // 8 * 8
            groups[-1:] = [groups[-1][:kept], groups[-1][kept:]]
            longest = max(1 + max(len(sources[each]), len(targets[each])) for each in [*groups[-1], index])
        groups[-1].append(index)
    random.Random(1).shuffle(groups)
    return [
        (
            padded([[*sources[index], EOS] for index in group]),
            padded([[EOS, *targets[index]] for index in group]),
            padded([[*targets[index], EOS] for index in group]),
        )
        for group in groups[:count]
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    for flag in ("--symbols", "--max-tokens", "--max-update"):
        parser.add_argument(flag, type=int, required=True)
    parser.add_argument("--fp16", action="store_true", help="and not bf16")
    args = parser.parse_args()

    torch.backends.cuda.enable_cudnn_sdp(False)  # it would build a plan for each new shape
    with torch.device("cuda"):
        model = Translator(args.symbols)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, (0.9, 0.98), weight_decay=0, fused=True)
    scaler = torch.amp.GradScaler(init_scale=128, enabled=args.fp16)
    batches = make_batches(args.folder, args.max_tokens, args.max_update)
    for update in range(args.max_update):
        batch = batches[update % len(batches)]
        tokens = int((batch[2] != PAD).sum())
        source, earlier, target = (part.cuda(non_blocking=True) for part in batch)
        with torch.autocast("cuda", torch.float16 if args.fp16 else torch.bfloat16):
            logits = model(source, earlier).flatten(0, 1)
            loss = nn.functional.cross_entropy(
                logits, target.flatten(), ignore_index=PAD, label_smoothing=0.1
            )
        torch.autograd.backward(scaler.scale(loss))
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        record = {"event": "update", "wpb": tokens, "device_bytes": torch.cuda.memory_reserved()}
        if (update + 1) % 10 == 0:  # reading the loss waits for the GPU
            record["loss"] = loss.item()
        print(json.dumps(record), flush=True)


if __name__ == "__main__":
    main()
