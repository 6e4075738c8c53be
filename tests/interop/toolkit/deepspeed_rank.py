"""One of two ranks of real DeepSpeed, which saves a step at ZeRO's stages 2 and 3 into the given folder."""

import sys
from pathlib import Path

import deepspeed
import torch
from deepspeed.utils.zero_to_fp32 import get_fp32_state_dict_from_zero_checkpoint

folder, rank = Path(sys.argv[1]), int(sys.argv[2])
# Its sums through shared memory would have to be compiled first.
sys.modules["deepspeed.comm.torch"].build_shm_op = lambda: None
torch.distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
for stage in (2, 3):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(5, 7), torch.nn.LayerNorm(7), torch.nn.Linear(7, 3))
    config = {
        "train_micro_batch_size_per_gpu": 1,
        "bf16": {"enabled": True},
        "zero_optimization": {"stage": stage},
    }
    engine, *_ = deepspeed.initialize(
        model=model, optimizer=torch.optim.AdamW(model.parameters()), config=config
    )
    engine.backward(engine(torch.ones(1, 5, dtype=torch.bfloat16)).sum())
    engine.step()
    engine.save_checkpoint(str(folder / f"stage{stage}"))
    if rank == 0:
        torch.save(
            get_fp32_state_dict_from_zero_checkpoint(str(folder / f"stage{stage}")), folder / f"{stage}.pt"
        )
torch.distributed.destroy_process_group()
