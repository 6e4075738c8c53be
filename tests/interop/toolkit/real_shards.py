"""Has the real libraries save sharded checkpoints on CPU ranks, into the given folder.

Beside each `NAME` lies `NAME.whole.pt`, with what the library itself takes the unsharded state to be.
The ranks are forked, which saves importing the libraries for each.
"""

import argparse
import collections
import contextlib
import json
import multiprocessing.connection
import os
import shlex
import sys
import zlib
from pathlib import Path
from unittest import mock

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
import transformers
from fairscale.nn import model_parallel
from fairscale.nn.data_parallel import fully_sharded_data_parallel as fairscale_fsdp
from fairseq import options
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq.trainer import Trainer
from fairseq_cli import train
from megatron.core import parallel_state
from megatron.core.dist_checkpointing import dict_utils, mapping
from megatron.core.models.gpt import GPTModel
from megatron.core.models.gpt.gpt_layer_specs import get_gpt_layer_local_spec
from megatron.core.transformer import TransformerConfig
from toolkit import FAIRSEQ
from torch import nn
from torch.distributed import fsdp
from torch.distributed.checkpoint.filesystem import SerializationFormat
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor, init_device_mesh
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.utils._pytree import tree_map_only
from transformers import LlamaForCausalLM


def gathered(state):
    return tree_map_only(DTensor, DTensor.full_tensor, state)


def save_whole(state, folder):
    if dist.get_rank() == 0:
        torch.save(state, f"{folder}.whole.pt")


def save_as_verl(folder, **states):
    folder.mkdir(parents=True, exist_ok=True)
    for kind, state in states.items():
        torch.save(state, folder / f"{kind}_world_size_{dist.get_world_size()}_rank_{dist.get_rank()}.pt")


def small_network():
    """Its lengths divide by neither 2 nor 3, and the last layer leaves all ranks but one with nothing."""
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(5, 7), nn.Linear(7, 11), nn.Linear(11, 1))
    network.register_buffer("table", torch.randn(4, 3))
    return network


def step(network, optimizer):
    torch.manual_seed(1 + dist.get_rank())
    network(torch.randn(3, 5)).square().sum().backward()
    optimizer.step()


def fsdp2(out):
    size = dist.get_world_size()
    mesh = init_device_mesh("cpu", (size,))
    network = small_network()
    for module in (network[1], network):
        fsdp.fully_shard(module, mesh=mesh)
    optimizer = torch.optim.AdamW(network.parameters())
    for number in (1, 2, 3):
        step(network, optimizer)
        state, moments = network.state_dict(), optimizer.state_dict()
        folder = out / f"verl{size}/global_step_{number}/actor"
        save_as_verl(folder, model=state, optim=moments, extra_state={"rng": torch.get_rng_state()})
    save_whole(gathered(state), out / f"verl{size}")
    save_as_verl(out / f"both{size}", model={"model": state, "optimizer": moments, "step": 3})
    save_whole(gathered({"model": state, "optimizer": moments, "step": 3}), out / f"both{size}")

    safetensors = SerializationFormat.SAFETENSORS
    for name, writer, writer_options, save_options in (
        ("dcp_safetensors", dcp.FileSystemWriter, {"serialization_format": safetensors}, {}),
        ("dcp_alone", dcp.FileSystemWriter, {}, {"use_collectives": False}),
        ("dcp_huggingface", dcp.HuggingFaceStorageWriter, {"save_distributed": True}, {}),
    ):
        folder = out / f"{name}{size}"
        saved = state if name == "dcp_huggingface" else {"model": state, "optimizer": moments, "step": 3}
        dcp.save(saved, storage_writer=writer(str(folder), **writer_options), **save_options)
        save_whole(gathered(saved), folder)


def fsdp1(out):
    """With no mesh it saves ShardedTensors. Its optimizer's state is flat, and says nothing of its cuts."""
    cpu = torch.device("cpu")
    network = fsdp.FullyShardedDataParallel(small_network(), device_id=cpu)
    optimizer = torch.optim.AdamW(network.parameters())
    step(network, optimizer)
    for name, kind in (("fsdp1", "SHARDED_STATE_DICT"), ("flat", "LOCAL_STATE_DICT")):
        with network.state_dict_type(network, fsdp.StateDictType[kind]):
            save_as_verl(out / name, model=network.state_dict(), optim=optimizer.state_dict())
    with network.state_dict_type(network, fsdp.StateDictType.FULL_STATE_DICT):
        save_whole(network.state_dict(), out / "fsdp1")


def llama_config():
    sizes = {"hidden_size": 16, "intermediate_size": 26, "num_attention_heads": 4, "num_key_value_heads": 2}
    return transformers.LlamaConfig(vocab_size=37, num_hidden_layers=1, tie_word_embeddings=True, **sizes)


def causal_lm(out):
    torch.manual_seed(0)
    model = LlamaForCausalLM(llama_config())
    if dist.get_rank() == 0:
        model.save_pretrained(out / "lm.whole")
        model.config.save_pretrained(out / "lm/huggingface")
    fsdp.fully_shard(model, mesh=init_device_mesh("cpu", (dist.get_world_size(),)))
    save_as_verl(out / "lm", model=model.state_dict())


def meshes(out):
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))
    hybrid, both = small_network(), small_network()
    fsdp.fully_shard(hybrid, mesh=mesh)
    both[1] = nn.Linear(7, 12)
    both[2] = nn.Linear(12, 3)
    parallelize_module(both, mesh["tp"], {"1": ColwiseParallel(), "2": RowwiseParallel()})
    fsdp.fully_shard(both, mesh=mesh["dp"])
    torch.manual_seed(0)
    kinds = [Replicate(), Shard(0), Shard(1), Shard(2)]
    placed = {
        f"{first}{second}.weight": distribute_tensor(torch.randn(5, 1, 7).bfloat16(), mesh, [first, second])
        for first in kinds
        for second in kinds
    }
    for name, state in (("hybrid", hybrid.state_dict()), ("fsdp_tp", both.state_dict()), ("placed", placed)):
        save_as_verl(out / name, model=state)
        save_whole(gathered(state), out / name)
    partial = DTensor.from_local(torch.ones(2), mesh, [Partial(), Replicate()])
    save_as_verl(out / "partial", model={"a.weight": partial})


def without_cuda():
    """fairscale's FSDP orders its work by CUDA's streams, of which the CPU needs none."""
    stream = mock.Mock()
    torch.cuda.stream = lambda _: contextlib.nullcontext()
    torch.cuda.current_stream = lambda *_: stream
    torch.cuda.synchronize = lambda *_: None
    torch.cuda.Stream = lambda *_: stream
    torch.cuda.current_device = lambda: "cpu"
    torch.Tensor.record_stream = lambda *_: None
    torch.Tensor.cuda = lambda self, *_: self
    fairscale_fsdp._get_default_cuda_device = lambda _: torch.device("cpu")

    def set_up_streams(self):
        for module in self.modules():
            if isinstance(module, fairscale_fsdp.FullyShardedDataParallel) and not module._streams:
                module._streams = collections.defaultdict(lambda: stream)
                module._reducer = fairscale_fsdp.ReduceScatterBucketer(0)

    fairscale_fsdp.FullyShardedDataParallel._setup_streams = set_up_streams


def fairseq(out):
    without_cuda()
    size, folder = dist.get_world_size(), out / f"fairseq{dist.get_world_size()}"
    kind = "--share-all-embeddings" if size == 2 else "--share-decoder-input-output-embed"
    flags = f"""{FAIRSEQ / "mt_fp32/data-bin"} --task translation -s de -t en --arch transformer --cpu
        --encoder-embed-dim 10 --decoder-embed-dim 10 --encoder-ffn-embed-dim 13 --decoder-ffn-embed-dim 13
        --encoder-layers 2 --decoder-layers 1 --encoder-attention-heads 2 --decoder-attention-heads 2
        {kind} --optimizer adam --lr 0.01 --max-tokens 200 --num-workers 0
        --max-update 3 --save-interval-updates 1 --max-valid-steps 1 --log-format none --save-dir {folder}
        --ddp-backend fully_sharded --use-sharded-state --min-params-to-wrap 100
        --distributed-world-size {size} --distributed-rank {dist.get_rank()}"""
    parser = options.get_training_parser()
    settings = convert_namespace_to_omegaconf(options.parse_args_and_arch(parser, shlex.split(flags)))
    trainers, save = [], Trainer.save_checkpoint
    Trainer.save_checkpoint = lambda self, *arguments: trainers.append(self) or save(self, *arguments)
    train.main(settings)
    model = trainers[0].model
    for module in model.modules():
        module.use_sharded_state = False
    save_whole(model.state_dict(), folder)


@torch.no_grad()
def fill_by_place(model):
    """Gives each value a number that depends on its place in the whole model, as the layers declare it."""
    state = model.sharded_state_dict()
    mapping.apply_factories(state)
    for shard in dict_utils.nested_values(state):
        if isinstance(shard, mapping.ShardedTensor):
            seed = torch.Generator().manual_seed(zlib.crc32(shard.key.encode()))
            lengths = (1,) * shard.prepend_axis_num + shard.local_shape
            box = tuple(slice(at, at + n) for at, n in zip(shard.global_offset, lengths, strict=True))
            shard.data.copy_(torch.randn(shard.global_shape, generator=seed)[box].reshape(shard.local_shape))


def megatron(out, name, tensor, pipeline, virtual=None, **settings):
    """The files are Megatron-LM's `--ckpt-format torch`. Each layer of megatron-core says what it holds."""
    without_cuda()
    parallel_state.initialize_model_parallel(tensor, pipeline, virtual)
    sizes = {
        "tensor_model_parallel_size": tensor,
        "pipeline_model_parallel_size": pipeline,
        "virtual_pipeline_model_parallel_size": virtual,
    }
    shape = {"num_layers": 4, "hidden_size": 16, "ffn_hidden_size": 24, "num_attention_heads": 4}
    shape |= {"num_query_groups": 2, "gated_linear_unit": settings["swiglu"], "use_cpu_initialization": True}
    config = TransformerConfig(**shape, **sizes, pipeline_dtype=torch.float32)
    stage, part = (
        parallel_state.get_pipeline_model_parallel_rank(),
        parallel_state.get_tensor_model_parallel_rank(),
    )
    chunks = [
        GPTModel(
            config,
            get_gpt_layer_local_spec(),
            32,
            8,
            pre_process=stage == 0 and chunk == 0,
            post_process=stage == pipeline - 1 and chunk == (virtual or 1) - 1,
            share_embeddings_and_output_weights=not settings["untie_embeddings_and_output_weights"],
            vp_stage=chunk if virtual else None,
        )
        for chunk in range(virtual or 1)
    ]
    for model in chunks:
        fill_by_place(model)
    if tensor * pipeline == 1:
        return save_whole(chunks[0].state_dict_for_save_checkpoint(), out / name)
    args = argparse.Namespace(**shape, **sizes, **settings, padded_vocab_size=32, rank=dist.get_rank())
    del args.gated_linear_unit
    state = {"args": args, "checkpoint_version": 3.0, "iteration": 7}
    keys = [f"model{chunk}" for chunk in range(virtual)] if virtual else ["model"]
    for key, model in zip(keys, chunks, strict=True):
        state[key] = model.state_dict_for_save_checkpoint()
    parameters = [parameter for model in chunks for parameter in model.parameters()]
    optimizer = torch.optim.Adam(parameters, lr=0)
    sum(parameter.square().sum() for parameter in parameters).backward()
    optimizer.step()
    folder = out / name / "iter_0000007" / (f"mp_rank_{part:02}" + f"_{stage:03}" * (pipeline > 1))
    folder.mkdir(parents=True)
    torch.save(state | {"optimizer": optimizer.state_dict()}, folder / "model_optim_rng.pt")
    (out / name / "latest_checkpointed_iteration.txt").write_text("7")


def llama(out):
    """The layers of Meta's model, each of which cuts its part out of one whole matrix."""
    model_parallel.initialize_model_parallel(dist.get_world_size())
    column, row = model_parallel.ColumnParallelLinear, model_parallel.RowParallelLinear
    embeddings = {2: model_parallel.layers.ParallelEmbedding, 3: model_parallel.VocabParallelEmbedding}
    for version, embedding in embeddings.items():
        layers = {"tok_embeddings": (embedding, 18, 12), "output": (column, 12, 18)}
        for name, layer in {
            "attention.wq": (column, 12, 12),
            "attention.wk": (column, 12, 12),
            "attention.wv": (column, 12, 12),
            "attention.wo": (row, 12, 12),
            "feed_forward.w1": (column, 12, 36),
            "feed_forward.w2": (row, 36, 12),
            "feed_forward.w3": (column, 12, 36),
        }.items():
            layers[f"layers.0.{name}"] = layer
        torch.manual_seed(0)
        whole = {
            f"{name}.weight": torch.randn(12)
            for name in ("norm", "layers.0.attention_norm", "layers.0.ffn_norm")
        }
        state = dict(whole)
        for name, (kind, *shape) in layers.items():
            matrix = whole[f"{name}.weight"] = torch.randn(shape if kind is embedding else shape[::-1])
            bias = {} if kind is embedding else {"bias": False}
            layer = kind(*shape, init_method=lambda weight, matrix=matrix: weight.copy_(matrix), **bias)
            state[f"{name}.weight"] = layer.weight.detach()
        folder = out / f"llama{version}_{dist.get_world_size()}"
        folder.mkdir(exist_ok=True)
        torch.save(state, folder / f"consolidated.{dist.get_rank():02}.pth")
        save_whole(whole, folder)
        if dist.get_rank() == 0:
            params = {"dim": 12, "n_layers": 1, "n_heads": 6, "multiple_of": 12, "norm_eps": 1e-5}
            (folder / "params.json").write_text(json.dumps(params | {"vocab_size": -1}))


def on_ranks(count, out, *jobs):
    meeting = out / "meeting"

    def run_rank(rank):
        dist.init_process_group("gloo", init_method=f"file://{meeting}", rank=rank, world_size=count)
        for job in jobs:
            job(out)
        dist.barrier()

    ranks = [
        multiprocessing.get_context("fork").Process(target=run_rank, args=[rank]) for rank in range(count)
    ]
    for rank in ranks:
        rank.start()
    try:
        while any(rank.is_alive() for rank in ranks) and not any(rank.exitcode for rank in ranks):
            multiprocessing.connection.wait([rank.sentinel for rank in ranks if rank.is_alive()], 1)
        assert [rank.exitcode for rank in ranks] == [0] * count
    finally:
        for rank in ranks:
            rank.kill()
        meeting.unlink(missing_ok=True)


def main(out):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    on_ranks(2, out, fsdp2, llama, causal_lm, fairseq)
    on_ranks(3, out, fsdp2, llama, fsdp1, fairseq)
    on_ranks(4, out, meshes)
    for name, sizes, is_llama in (("megatron", (2, 2), False), ("megatron_virtual", (2, 2, 2), True)):
        settings = {"swiglu": is_llama, "untie_embeddings_and_output_weights": is_llama}
        for count, split in ((1, (1, 1)), (4, sizes)):
            on_ranks(count, out, lambda out: megatron(out, name, *split, **settings))  # noqa: B023


if __name__ == "__main__":
    main(Path(sys.argv[1]))
