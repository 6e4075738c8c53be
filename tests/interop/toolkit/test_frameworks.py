"""Each row of the table of frameworks, on what the library wrote and judged by its loader."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers
from toolkit import assert_same, by_code, load, report, run
from torch import nn

INPUTS = torch.linspace(-1, 1, 32).view(8, 4)
TOKENS = torch.arange(8)[None]


def shrunk(path, *flags, layout=None):
    """The path of shrink's output."""
    if layout:
        assert report("inspect", path)["layout"] == layout
    out = path.with_name(f"small-{len(flags)}-{path.name}")
    report("shrink", path, "-o", out, *flags)
    return out


def close(first, second):
    return first.keys() == second.keys() and all(
        torch.allclose(first[key].double(), second[key].double(), rtol=1e-3, atol=1e-7) for key in first
    )


def network():
    return nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Linear(8, 4))


def train(model, after_step=lambda: None):
    optimizer = torch.optim.Adam(model.parameters(), lr=0.1)
    for _ in range(3):
        optimizer.zero_grad()
        model(INPUTS).square().mean().backward()
        optimizer.step()
        after_step()
    return optimizer


def llama():
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=64,
        hidden_size=16,
        intermediate_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        attention_dropout=0.1,
    )
    return transformers.LlamaForCausalLM(config)


def test_the_trainer_resumes_to_the_weights_of_an_unbroken_run(tmp_path):
    def train_llama(name, resume=None):
        arguments = transformers.TrainingArguments(
            tmp_path / name,
            max_steps=6,
            save_steps=3,
            per_device_train_batch_size=2,
            learning_rate=1e-2,
            use_cpu=True,
            disable_tqdm=True,
        )
        samples = [{"input_ids": TOKENS[0] + shift, "labels": TOKENS[0] + shift} for shift in range(16)]
        trainer = transformers.Trainer(llama(), arguments, train_dataset=samples)
        trainer.train(resume_from_checkpoint=resume)
        return trainer.model.state_dict()

    unbroken = train_llama("run")
    checkpoint = tmp_path / "run/checkpoint-3"
    found = report("inspect", checkpoint)
    assert found["file_bytes"] == sum(file.stat().st_size for file in checkpoint.iterdir())
    assert [(section["name"], section["role"]) for section in found["sections"][:2]] == [
        ("weights", "weights"),
        ("optimizer.pt", "optimizer"),
    ]
    resumed = train_llama("resumed", shrunk(checkpoint, "--keep-optimizer", "--dtype", "keep"))
    assert all(torch.equal(resumed[name], unbroken[name]) for name in unbroken)

    release = shrunk(checkpoint)
    assert {file.name for file in release.iterdir()} == {
        "config.json",
        "generation_config.json",
        "model.safetensors",
        "training_args.bin",
    }
    assert transformers.AutoModelForCausalLM.from_pretrained(release).dtype == torch.float32


def test_peft(tmp_path):
    import peft

    for step in (1, 2):
        adapter = peft.get_peft_model(llama(), peft.LoraConfig(r=4, modules_to_save=["lm_head"])).eval()
        for name, parameter in adapter.named_parameters():
            if "lora_B" in name:
                parameter.data = step * torch.randn(parameter.shape)
        adapter.save_pretrained(tmp_path / f"run/checkpoint-{step}")

    def logits(folder):
        return peft.PeftModel.from_pretrained(llama(), folder).eval()(TOKENS).logits

    last = tmp_path / "run/checkpoint-2"
    assert torch.allclose(logits(shrunk(last, layout="peft")), logits(last), atol=1e-3)
    run("average", tmp_path / "run", "--last", "2", "-o", tmp_path / "mean")
    assert not torch.allclose(logits(tmp_path / "mean"), logits(last), atol=1e-3)


def test_diffusers(tmp_path):
    import diffusers

    blocks = {"block_out_channels": (8, 16), "norm_num_groups": 4, "layers_per_block": 1}
    unet = diffusers.UNet2DModel(
        8, 3, 3, down_block_types=["DownBlock2D"] * 2, up_block_types=["UpBlock2D"] * 2, **blocks
    )
    vqvae = diffusers.VQModel(
        down_block_types=["DownEncoderBlock2D"] * 2, up_block_types=["UpDecoderBlock2D"] * 2, **blocks
    )
    diffusers.LDMPipeline(vqvae, unet, diffusers.DDIMScheduler()).save_pretrained(tmp_path / "pipeline")

    def image(folder):
        pipeline = diffusers.DiffusionPipeline.from_pretrained(folder)
        assert pipeline.unet.dtype == pipeline.vqvae.dtype == torch.float32
        with torch.no_grad():
            return pipeline.vqvae.decode(
                pipeline.unet(torch.ones(1, 3, 8, 8), 5).sample, force_not_quantize=True
            ).sample

    found = report("inspect", tmp_path / "pipeline")
    assert found["parameters"] == sum(part.num_parameters() for part in (unet, vqvae))
    small = shrunk(tmp_path / "pipeline", layout="diffusers")
    assert report("inspect", small)["file_bytes"] < 0.6 * found["file_bytes"]
    assert torch.allclose(image(small), image(tmp_path / "pipeline"), atol=1e-2)


def test_sentence_transformers(tmp_path):
    import sentence_transformers
    from sentence_transformers.models import Dense

    try:
        model = sentence_transformers.SentenceTransformer(
            "sentence-transformers/all-MiniLM-L6-v2", device="cpu"
        )
    except OSError as error:
        pytest.skip(f"all-MiniLM-L6-v2 could not be downloaded: {error}")
    model.append(Dense(384, 16))
    model.save(str(tmp_path / "model"), create_model_card=False)
    small = sentence_transformers.SentenceTransformer(
        str(shrunk(tmp_path / "model", layout="sentence-transformers")), device="cpu"
    )
    sentences = ["A checkpoint is a folder.", "It came back five times as large."]
    assert small.encode(sentences) == pytest.approx(model.encode(sentences), abs=1e-3)


def lightning_run(folder, epochs, callbacks=(), **options):
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = network()

        def training_step(self, batch):
            loss = self.net(batch).square().mean()
            self.log("val_wer", 1 / (1 + self.current_epoch))
            return loss

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), lr=0.1)

    trainer = lightning.Trainer(
        default_root_dir=folder,
        max_epochs=epochs,
        callbacks=list(callbacks),
        accelerator="cpu",
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    trainer.fit(Module(), torch.utils.data.DataLoader(INPUTS, batch_size=4), **options)
    return trainer


def test_lightning_with_its_weight_averaging(tmp_path):
    from lightning.pytorch.callbacks import EMAWeightAveraging

    trainer = lightning_run(tmp_path, 2, [EMAWeightAveraging(decay=0.5)])
    (path,) = tmp_path.glob("checkpoints/*.ckpt")
    run("verify", path)
    assert by_code(report("inspect", path)["findings"]).keys() >= {"ema", "optimizer"}
    module = type(trainer.lightning_module)
    for small in (shrunk(path, layout="lightning"), shrunk(path, "--use-ema")):
        assert "current_model_state" not in load(small)
        assert close(
            module.load_from_checkpoint(small).state_dict(), module.load_from_checkpoint(path).state_dict()
        )
    assert (
        lightning_run(tmp_path / "on", 3, [EMAWeightAveraging(decay=0.5)], ckpt_path=small).global_step == 6
    )


@pytest.mark.parametrize(
    "filename", ["Conformer--{val_wer:.4f}-{epoch}", "{val_wer:.4f}"], ids=["nemo", "score"]
)
def test_the_last_checkpoints_are_the_newest_whatever_score_their_names_start_with(filename, tmp_path):
    from lightning.pytorch.callbacks import ModelCheckpoint

    lightning_run(tmp_path, 4, [ModelCheckpoint(tmp_path / "run", filename, save_top_k=-1)])
    run("average", tmp_path / "run", "--last", "2", "-o", tmp_path / "mean.ckpt")
    saves = sorted(map(load, (tmp_path / "run").iterdir()), key=lambda save: save["epoch"])
    third, fourth = (save["state_dict"]["net.0.weight"] for save in saves[2:])
    assert torch.allclose(load(tmp_path / "mean.ckpt")["state_dict"]["net.0.weight"], (third + fourth) / 2)


def test_an_unpacked_nemo_archive_keeps_its_names(tmp_path):
    model = network()
    (tmp_path / "model").mkdir()
    torch.save(model.state_dict(), tmp_path / "model/model_weights.ckpt")
    (tmp_path / "model/model_config.yaml").write_text("sample_rate: 16000\n")
    small = shrunk(tmp_path / "model", layout="nemo")
    assert (
        close(load(small / "model_weights.ckpt"), model.state_dict())
        and (small / "model_config.yaml").exists()
    )


def test_timm_still_loads_the_average(tmp_path):
    import argparse

    import timm.utils

    model = network()
    average = timm.utils.ModelEmaV3(model, decay=0.5)
    optimizer = train(model, lambda: average.update(model))
    saver = timm.utils.CheckpointSaver(
        model, optimizer, argparse.Namespace(model="net"), average, checkpoint_dir=str(tmp_path)
    )
    saver.save_checkpoint(0, metric=1.0)
    path = tmp_path / "last.pth.tar"
    for small in (
        shrunk(path, layout="timm"),
        shrunk(path, "--use-ema"),
        shrunk(path, "--use-ema", "--drop-ema"),
    ):
        loaded = network()
        timm.models.load_checkpoint(loaded, str(small))
        assert close(loaded.state_dict(), average.module.state_dict())
        assert timm.models.resume_checkpoint(loaded, str(small), torch.optim.Adam(loaded.parameters())) == 1


def test_deepspeed_gives_what_zero_to_fp32_does(tmp_path):
    script = Path(__file__).with_name("deepspeed_rank.py")
    shared = os.environ | {"DS_ACCELERATOR": "cpu", "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    ranks = [
        subprocess.Popen(
            [sys.executable, script, tmp_path, rank],
            env=shared | {"LOCAL_RANK": rank, "RANK": rank, "WORLD_SIZE": "2"},
        )
        for rank in "01"
    ]
    try:
        assert [rank.wait(timeout=300) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    for stage in (2, 3):
        folder = tmp_path / f"stage{stage}"
        found = report("inspect", folder)
        assert found["file_bytes"] == sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
        assert found["layout"] == "deepspeed" and "rank_file" not in by_code(found["findings"])
        run("strip", folder, "-o", tmp_path / f"ours{stage}.pt")
        assert_same(
            dict(load(tmp_path / f"ours{stage}.pt")["module"]),
            {name: tensor.detach() for name, tensor in load(tmp_path / f"{stage}.pt").items()},
        )
    rank_file = next(folder.rglob("*rank_1*model_states.pt"))
    assert "rank_file" in by_code(report("inspect", rank_file)["findings"])


def test_mmengine_saves_the_average_as_its_weights(tmp_path):
    from mmengine.model import BaseModel
    from mmengine.runner import Runner, load_checkpoint

    class Model(BaseModel):
        def __init__(self):
            super().__init__()
            self.net = network()

        def forward(self, inputs, mode):
            return {"loss": self.net(inputs).square().mean()}

    runner = Runner(
        Model(),
        str(tmp_path),
        train_dataloader=torch.utils.data.DataLoader([{"inputs": row} for row in INPUTS], batch_size=4),
        optim_wrapper={"optimizer": {"type": "Adam", "lr": 0.1}},
        train_cfg={"by_epoch": True, "max_epochs": 2},
        custom_hooks=[{"type": "EMAHook", "momentum": 0.5}],
        log_level="ERROR",
    )
    runner.train()
    (hook,) = (hook for hook in runner.hooks if hasattr(hook, "ema_model"))
    path = tmp_path / "epoch_2.pth"
    for small in (shrunk(path, layout="mmengine"), shrunk(path, "--use-ema")):
        assert not {"ema_state_dict", "optimizer"} & load(small).keys()
        loaded = Model()
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
            load_checkpoint(loaded, str(small), strict=True)
        assert close(dict(loaded.named_parameters()), dict(hook.ema_model.module.named_parameters()))


def test_ultralytics_has_only_the_average(tmp_path, monkeypatch):
    for name, value in {
        "YOLO_OFFLINE": "true",
        "YOLO_AUTOINSTALL": "false",
        "YOLO_CONFIG_DIR": str(tmp_path),
    }.items():
        monkeypatch.setenv(name, value)
    # Importing it replaces these with its own.
    monkeypatch.setattr(torch, "save", torch.save)
    monkeypatch.setattr(torch, "load", torch.load)
    from ultralytics.models.yolo.classify import ClassificationTrainer
    from ultralytics.nn.tasks import ClassificationModel, load_checkpoint
    from ultralytics.utils.torch_utils import EarlyStopping, ModelEMA

    monkeypatch.setattr(ClassificationTrainer, "get_dataset", lambda self: {})
    trainer = ClassificationTrainer(
        overrides={"model": "yolo11n-cls.yaml", "project": str(tmp_path), "device": "cpu"}
    )
    trainer.model = ClassificationModel(
        {"nc": 2, "backbone": [[-1, 1, "Conv", [8, 3, 2]]], "head": [[-1, 1, "Classify", ["nc"]]]},
        verbose=False,
    )
    trainer.ema = ModelEMA(trainer.model)
    trainer.optimizer = torch.optim.Adam(trainer.model.parameters())
    trainer.model(torch.randn(2, 3, 16, 16)).sum().backward()
    trainer.optimizer.step()
    trainer.scaler = torch.amp.GradScaler(enabled=False)
    trainer.epoch, trainer.metrics, trainer.stopper = 0, {}, EarlyStopping()
    trainer.save_model()

    small = shrunk(trainer.last, layout="ultralytics")
    assert load(small)["optimizer"] is None and small.stat().st_size < 0.6 * trainer.last.stat().st_size
    image = torch.randn(1, 3, 16, 16)
    assert torch.equal(load_checkpoint(small)[0](image)[0], load_checkpoint(trainer.last)[0](image)[0])


@pytest.mark.parametrize("beside_model", [True, False])
def test_ema_pytorch(beside_model, tmp_path):
    from ema_pytorch import EMA

    model = network()
    average = EMA(model, beta=0.5, update_after_step=0, update_every=1)
    optimizer = train(model, average.update)
    value = {
        "step": 3,
        "model": model.state_dict(),
        "opt": optimizer.state_dict(),
        "ema": average.state_dict(),
    }
    path = tmp_path / "model-1.pt"
    torch.save(value if beside_model else value["ema"], path)
    assert not close(model.state_dict(), average.ema_model.state_dict())
    for flags, live in (([], model), (["--use-ema"], average.ema_model)):
        small = load(shrunk(path, *flags, layout="ema-pytorch" if beside_model else None))
        loaded = EMA(network())
        loaded.load_state_dict(small["ema"] if beside_model else small)
        assert close(loaded.ema_model.state_dict(), average.ema_model.state_dict())
        assert close(loaded.online_model.state_dict(), live.state_dict())


def test_basicsr_finds_the_average_under_its_key(tmp_path, monkeypatch):
    import torchvision.transforms.functional

    # BasicSR imports a module that torchvision has since made private.
    monkeypatch.setitem(
        sys.modules, "torchvision.transforms.functional_tensor", torchvision.transforms.functional
    )
    from basicsr.models.base_model import BaseModel

    live, average = network(), network()
    base = BaseModel({"num_gpu": 0, "is_train": True, "path": {"models": str(tmp_path)}})
    base.save_network([live, average], "net_g", 100, param_key=["params", "params_ema"])
    path = tmp_path / "net_g_100.pth"
    for flags, under_params in (([], live), (["--use-ema"], average)):
        small = shrunk(path, *flags, layout="basicsr")
        for key, expected in (("params", under_params), ("params_ema", average)):
            loaded = network()
            base.load_network(loaded, small, param_key=key)
            assert close(loaded.state_dict(), expected.state_dict())


@pytest.mark.parametrize("name", ["model.h5", "model.weights.h5"])
def test_keras_keeps_layers_of_any_name(name, tmp_path):
    os.environ["KERAS_BACKEND"] = "torch"
    import keras

    def build():
        names = ["opt_flow", "ema", "optimizer", "loss"]
        return keras.Sequential([keras.Input((4,)), *(keras.layers.Dense(128, name=name) for name in names)])

    model = build()
    model.compile("adam", "mse")
    model.train_on_batch(INPUTS.numpy(), torch.zeros(8, 128).numpy())
    (model.save_weights if "weights" in name else model.save)(tmp_path / name)
    assert report("inspect", tmp_path / name)["layout"] == "keras"
    small = Path(report("shrink", tmp_path / name, "--dry-run")["output"])
    run("shrink", tmp_path / name, "-o", small)
    assert small.stat().st_size < 0.3 * (tmp_path / name).stat().st_size
    loaded = build()
    loaded.load_weights(small)
    assert torch.allclose(loaded(INPUTS), model(INPUTS), atol=1e-3)
