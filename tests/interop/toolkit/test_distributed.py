"""Checkpoints that several ranks wrote come back as whole tensors."""

import subprocess
import sys

import pytest
import torch
from toolkit import assert_same, load, refusal, report, rewritten, save, shares_storage

SAVE_ON_ONE_RANK = """
import sys, torch, torch.distributed as dist, torch.distributed.checkpoint as dcp
from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh
rank, folder = int(sys.argv[1]), sys.argv[2]
dist.init_process_group("gloo", init_method=f"file://{folder}/meeting", rank=rank, world_size=2)
mesh, state = init_device_mesh("cpu", (2,)), torch.load(f"{folder}/whole.pt")
places = {"rows.weight": Shard(0), "columns.weight": Shard(1), "norm.bias": Replicate(), "one.bias": Shard(0)}
for name, placement in places.items():
    state["model"][name] = distribute_tensor(state["model"][name], mesh, [placement])
dcp.save(state, checkpoint_id=f"{folder}/sharded")
dist.destroy_process_group()
"""


def test_torch_distributed_checkpoint(tmp_path, monkeypatch):
    model = {
        "rows.weight": torch.randn(5, 3),
        "columns.weight": torch.randn(4, 7, 2).bfloat16(),
        "norm.bias": torch.randn(3),
        "one.bias": torch.randn(1),
    }
    optimizer = {
        "state": {"rows.weight": {"step": torch.tensor(2.0), "exp_avg": torch.randn(5, 3)}},
        "param_groups": [{"lr": 0.1, "betas": (0.9, 0.98)}],
    }
    whole = save({"model": model, "optimizer": optimizer, "epoch": 4}, tmp_path / "whole.pt")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    ranks = [
        subprocess.Popen([sys.executable, "-c", SAVE_ON_ONE_RANK, str(rank), tmp_path]) for rank in range(2)
    ]
    assert [rank.wait(timeout=300) for rank in ranks] == [0, 0]

    found = report("inspect", tmp_path / "sharded")
    assert found["format"] == "dcp" and [section["role"] for section in found["sections"]] == [
        "weights",
        "optimizer",
    ]
    assert found["file_bytes"] == sum(path.stat().st_size for path in (tmp_path / "sharded").iterdir())
    assert rewritten("convert", tmp_path / "sharded", "--to", "torch")[0].keys() == load(whole).keys()
    report("diff", whole, tmp_path / "rewritten.pt", status=0)

    shard = tmp_path / "sharded/__1_0.distcp"
    shard.write_bytes(shard.read_bytes()[:-100])
    assert "__1_0.distcp: truncated" in refusal("inspect", tmp_path / "sharded")


@pytest.mark.parametrize("stage", [2, 3])
def test_deepspeed_zero(stage, tmp_path):
    """The files are made here, after DeepSpeed's layout. test_corpus.py has ones that DeepSpeed wrote."""
    ranks, folder = 3, tmp_path / "run" / "global_step9"
    folder.mkdir(parents=True)
    (folder.parent / "latest").write_text("global_step9")
    groups = [{"a.weight": torch.randn(5, 2), "b.weight": torch.randn(3, 3)}, {"a.bias": torch.randn(5)}]
    trained, frozen, buffer = groups[0] | groups[1], torch.randn(4).half(), torch.arange(3)

    def pieces(tensor):
        return torch.nn.functional.pad(tensor.flatten(), (0, -tensor.numel() % ranks)).view(ranks, -1)

    module = {
        name: tensor.half()[: 0 if stage == 3 else None]
        for name, tensor in (trained | {"frozen": frozen}).items()
    }
    states = {
        "module": module | {"count": buffer, "tied.weight": module["a.weight"]},
        "shared_params": {"tied.weight": "a.weight"},
        "param_shapes": [{name: tensor.shape for name, tensor in group.items()} for group in groups],
        "frozen_param_shapes": {"frozen": frozen.shape},
        "dp_world_size": ranks,
        "ds_version": "0.14",
    }
    for rank in range(ranks):
        if stage == 3:
            shard = {
                "fp32_flat_groups": [
                    torch.cat([pieces(tensor)[rank] for tensor in group.values()]) for group in groups
                ]
            }
            save(
                states | {"frozen_param_fragments": {"frozen": pieces(frozen)[rank].clone()}},
                folder / f"zero_pp_rank_{rank}_mp_rank_00_model_states.pt",
            )
        else:
            flat = [torch.cat([tensor.flatten() for tensor in group.values()]) for group in groups]
            shard = {"single_partition_of_fp32_groups": [pieces(run)[rank].clone() for run in flat]}
            save(states, folder / "mp_rank_00_model_states.pt")
        save(
            {"optimizer_state_dict": shard | {"zero_stage": stage, "partition_count": ranks}},
            folder / f"bf16_zero_pp_rank_{rank}_mp_rank_00_optim_states.pt",
        )

    weights = rewritten("strip", folder.parent)[0]["module"]
    assert_same(
        dict(weights), trained | {"frozen": frozen, "count": buffer, "tied.weight": trained["a.weight"]}
    )
    assert shares_storage(weights["a.weight"], weights["tied.weight"])
    (folder / "bf16_zero_pp_rank_2_mp_rank_00_optim_states.pt").unlink()
    assert "rank_2" in refusal("inspect", folder)
