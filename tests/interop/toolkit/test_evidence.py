"""What ckpt cannot identify it keeps: no default command loses, swaps or damages a weight."""

import random
import shlex
from collections import OrderedDict

import h5py
import numpy as np
import pytest
import schedulefree
import torch
from safetensors.torch import load_file, save_file
from toolkit import by_code, diff, load, refusal, report, rewritten, run, save, shares_storage
from torch import nn
from torch.nn.utils import parametrizations, prune

WORDS = ["opt", "ema", "loss", "step", "scaler", "optimizer", "model", "history", "rng"]
SPELLINGS = ["{}", "{}_flow", "net_{}", "{}2", "model_{}"]


def misleading_model(chooser):
    """Layers of one width, so that any two could pass for twins. Its values are exact in float16."""

    def names(count):
        return {chooser.choice(SPELLINGS).format(chooser.choice(WORDS)) for _ in range(count)}

    def block(depth):
        if depth == 0 or chooser.random() < 0.5:
            return chooser.choice([lambda: nn.Linear(4, 4), lambda: nn.BatchNorm1d(4)])()
        return nn.ModuleDict({name: block(depth - 1) for name in sorted(names(3))})

    model = nn.ModuleDict({name: block(2) for name in sorted(names(5))})
    for name in sorted(names(2) - set(model)):
        model.register_buffer(name, torch.zeros(4))
    for tensor in model.state_dict().values():
        tensor.copy_(torch.randint(-500, 500, tensor.shape) * 2)
    return model


def nested(state):
    tree = {}
    for name, tensor in state.items():
        *parents, key = name.split(".")
        place = tree
        for parent in parents:
            place = place.setdefault(parent, {})
        place[key] = tensor
    return tree


def flat(value, prefix=""):
    if isinstance(value, nn.Module):
        return value.state_dict()
    if not isinstance(value, dict | h5py.Group):
        return {prefix[:-1]: value if torch.is_tensor(value) else torch.as_tensor(np.asarray(value))}
    return {name: leaf for key, item in value.items() for name, leaf in flat(item, f"{prefix}{key}.").items()}


def write_hdf5(model, path):
    with h5py.File(path, "w") as file:
        for name, tensor in model.state_dict().items():
            file[name.replace(".", "/")] = tensor.numpy()


def read_hdf5(path):
    with h5py.File(path) as file:
        return flat(file)


def write_training_state(model, path):
    optimizer = torch.optim.Adam(model.parameters(), lr=0)
    sum(parameter.sum() for parameter in model.parameters()).backward()
    optimizer.step()
    torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": 3}, path)


def write_folder(model, path):
    path.mkdir()
    save_file(model.state_dict(), path / "model.safetensors")
    (path / "config.json").write_text('{"model_type": "bert"}')


CONTAINERS = {
    "state.pt": (lambda m, p: torch.save(m.state_dict(), p), lambda p: flat(load(p))),
    "plain.pt": (lambda m, p: torch.save(dict(m.state_dict()), p), lambda p: flat(load(p))),
    "nested.pt": (lambda m, p: torch.save(nested(m.state_dict()), p), lambda p: flat(load(p))),
    "module.pt": (torch.save, lambda p: flat(load(p))),
    "training.pt": (write_training_state, lambda p: flat(load(p)["model"])),
    "flat.safetensors": (lambda m, p: save_file(m.state_dict(), p), load_file),
    "tree.h5": (write_hdf5, read_hdf5),
    "flat.npz": (lambda m, p: np.savez(p, **m.state_dict()), lambda p: flat(dict(np.load(p)))),
    "folder": (write_folder, lambda p: load_file(p / "model.safetensors")),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("seed", range(12))
def test_no_default_command_loses_or_swaps_a_weight(container, seed, tmp_path):
    write, read = CONTAINERS[container]
    torch.manual_seed(seed)
    model = misleading_model(random.Random(seed))
    state = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    first, second = tmp_path / container, tmp_path / f"second-{container}"
    write(model, first)
    for tensor in model.state_dict().values():
        tensor += 2 * tensor.is_floating_point()
    write(model, second)

    for command in (["shrink"], ["strip"], ["convert"], ["cast", "--dtype", "fp16"], ["average", second]):
        out = tmp_path / f"{command[0]}-{container}"
        report(*command, first, "-o", out)
        found = read(out)
        assert found.keys() == state.keys(), command
        for name, tensor in state.items():
            shift = command[0] == "average" and tensor.is_floating_point()
            assert torch.equal(found[name].double(), tensor.double() + shift), (command, name)

    report("convert", first, "-o", tmp_path / "out.safetensors")
    stored = load_file(tmp_path / "out.safetensors")
    for name, tensor in state.items():
        # Of a tree, the one network under a usual key such as `model` is written without that key.
        spellings = [name, name.partition(".")[2]] if container in ("nested.pt", "tree.h5") else [name]
        assert any(key in stored and torch.equal(stored[key], tensor) for key in spellings), name


def network(outputs=4):
    return nn.Sequential(nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, outputs)).state_dict()


def same(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[key], second[key]) for key in first)


def test_the_guard_refuses_a_network_that_passes_for_an_optimizer(tmp_path):
    value = {"model": network(), "opt_state": {"learned": nn.Linear(5, 7).state_dict()}}
    path = save(value, tmp_path / "a.pt")
    for command, out in (("shrink", "b.pt"), ("strip", "b.pt"), ("convert", "b.safetensors")):
        assert "opt_state/learned/weight" in refusal(command, path, "-o", tmp_path / out)
    assert list(rewritten("edit", path, "--drop", "opt_state")[0]) == ["model"]


def test_what_only_a_word_calls_an_optimizer_is_kept_and_reported(tmp_path):
    path = save({"model": network(), "my_optim_things": [torch.randn(5000)]}, tmp_path / "a.pt")
    assert "my_optim_things" in rewritten("shrink", path)[0]
    assert by_code(report("inspect", path)["findings"]) == {"unidentified": 20000}


def test_an_ema_of_no_known_framework_stays_until_the_user_chooses(tmp_path):
    live, average = network(), network()
    path = save({"model": live, "ema": average}, tmp_path / "a.pt")
    both, found = rewritten("shrink", path, "--dtype", "keep")
    assert same(both["model"], live) and same(both["ema"], average)
    assert "--use-ema or --drop-ema would save 432 B" in " ".join(found["notes"])
    used, found = rewritten("strip", path, "--use-ema")
    assert same(used["model"], average) and same(used["ema"], average)
    assert shares_storage(used["model"]["0.weight"], used["ema"]["0.weight"])
    assert by_code(found["steps"]) == {"ema": 432}
    dropped = rewritten("strip", path, "--drop-ema")[0]
    assert list(dropped) == ["model"] and same(dropped["model"], live)
    run("convert", path, "-o", tmp_path / "a.safetensors")
    assert same(load_file(tmp_path / "a.safetensors"), {**live, **flat(average, "ema.")})
    run("convert", path, "-o", tmp_path / "b.safetensors", "--use-ema")
    assert same(load_file(tmp_path / "b.safetensors"), average)


def test_each_ema_goes_to_its_own_network_or_to_none(tmp_path):
    value = {key: network() for key in ("actor", "critic", "actor_ema", "critic_ema")}
    out = rewritten("strip", save(value, tmp_path / "a.pt"), "--use-ema")[0]
    assert same(out["actor"], value["actor_ema"]) and same(out["critic"], value["critic_ema"])

    value = {"g": network(), "d": network(1), "ema": network()}
    out = rewritten("strip", save(value, tmp_path / "a.pt"), "--use-ema")[0]
    assert same(out["g"], value["ema"]) and same(out["d"], value["d"])

    path = save({key: network() for key in ("actor", "critic", "ema")}, tmp_path / "a.pt")
    for flag in ("--use-ema", "--drop-ema"):
        assert "actor and critic" in refusal("strip", path, flag, "--dry-run")
    path = save({key: network() for key in ("model", "ema_fast", "ema_slow")}, tmp_path / "a.pt")
    assert "ema_fast and ema_slow" in refusal("strip", path, "--use-ema", "--dry-run")


def test_an_ema_with_no_twins_is_the_model(tmp_path):
    path = save({"ema": network(), "step": torch.tensor(9)}, tmp_path / "a.pt")
    assert report("inspect", path)["sections"][0]["role"] == "weights"
    assert "no effect" in rewritten("shrink", path, "--drop-ema")[1]["warnings"][0]
    assert len(load(tmp_path / "rewritten.pt")["ema"]) == 4


def test_shrink_rounds_only_trained_parameters(tmp_path):
    betas = torch.linspace(1e-4, 0.02, 1000)
    kept = {
        "alphas_cumprod": torch.cumprod(1 - betas, 0),
        "rotary.inv_freq": 1 / 500000 ** (torch.arange(0, 128, 2) / 128),
        "rotary.cos_cached": torch.randn(256, 128).cos(),
        "token_map": torch.arange(3001.0, 3001 + 256 * 128).view(256, 128),
        "bn.running_var": torch.rand(8),
        "lora_B.weight": torch.randn(8, 8) * 1e-6,
    }
    rounded = {"fc.weight": torch.randn(8, 8), "fc.bias": torch.randn(8), "latents": torch.randn(256, 128)}
    small = rewritten("shrink", save({"state_dict": kept | rounded}, tmp_path / "a.pt"))[0]["state_dict"]
    assert same(small, kept | {name: tensor.half() for name, tensor in rounded.items()})


def test_shrink_leaves_float32_islands_and_takes_bfloat16_where_that_is_exact(tmp_path):
    state = {"fc.weight": torch.randn(64, 64).bfloat16(), "router.weight": torch.randn(8)}
    assert same(rewritten("shrink", save(state, tmp_path / "a.pt"))[0], state)
    widened = {"fc.weight": (torch.randn(64, 64) * 1e-3).bfloat16().float(), "norm.weight": torch.ones(4)}
    small, found = rewritten("shrink", save(widened, tmp_path / "a.pt"))
    assert found["cast"]["lossless"] and {tensor.dtype for tensor in small.values()} == {torch.bfloat16}


def test_a_pickled_module_still_runs(tmp_path):
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4)).eval()
    model[1].running_var.uniform_()
    inputs = torch.randn(2, 4)
    path = save(model, tmp_path / "a.pt")
    assert torch.equal(rewritten("shrink", path)[0](inputs), model(inputs))
    asked = rewritten("shrink", path, "--dtype", "bf16")[0]
    assert torch.equal(asked(inputs.bfloat16()), model.bfloat16()(inputs.bfloat16()))


def test_a_modules_state_dict_is_what_convert_writes(tmp_path):
    model = nn.Sequential(nn.utils.weight_norm(nn.Linear(8, 8)), prune.identity(nn.Linear(8, 8), "weight"))
    model.register_buffer("window", torch.hann_window(8), persistent=False)
    run("convert", save(model, tmp_path / "a.pt"), "-o", tmp_path / "a.safetensors")
    model.load_state_dict(load_file(tmp_path / "a.safetensors"), strict=True)


def test_a_flat_format_keeps_a_normalizer_and_refuses_extra_state(tmp_path):
    normalizer = {"_mean": torch.randn(1, 8), "count": torch.tensor(7)}
    path = save({"model_state_dict": network(), "obs_norm": normalizer}, tmp_path / "a.pt")
    run("convert", path, "-o", tmp_path / "a.safetensors")
    assert torch.equal(load_file(tmp_path / "a.safetensors")["obs_norm._mean"], normalizer["_mean"])
    path = save(OrderedDict(network(), **{"0._extra_state": {"threshold": 0.3}}), tmp_path / "b.pt")
    assert "0._extra_state" in refusal("convert", path, "-o", tmp_path / "b.safetensors")


def test_only_weights_that_were_equal_are_tied_and_only_for_a_loader_that_restores_them(tmp_path):
    weight = torch.randn(8, 8).half().float()
    path = save(
        {"a.weight": weight, "b.weight": weight.clone(), "c.weight": weight * (1 + 2**-20)}, tmp_path / "a.pt"
    )
    small = rewritten("shrink", path)[0]
    assert shares_storage(small["a.weight"], small["b.weight"])
    assert not shares_storage(small["a.weight"], small["c.weight"])
    found = report("shrink", path, "-o", tmp_path / "a.safetensors")
    assert len(load_file(tmp_path / "a.safetensors")) == 3
    assert by_code(found["steps"]) == {"dtype": 3 * 128} and "Tied" not in " ".join(found["notes"])
    run("shrink", path, "-o", tmp_path / "b.safetensors", "--tie")
    assert len(load_file(tmp_path / "b.safetensors")) == 2


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_a_diverged_model_is_not_released_or_averaged(dtype, value, tmp_path):
    state = {"fc.weight": torch.full((7, 5), torch.finfo(torch.float16).max / 2, dtype=dtype)}
    good = save(state, tmp_path / "good.pt")
    run("shrink", good, "--dry-run")
    state["fc.weight"][6, 4] = value
    bad = save(state, tmp_path / "bad.pt")
    assert "fc.weight" in refusal("shrink", bad, "-o", tmp_path / "out.pt", "--dtype", "keep")
    assert "bad.pt: it has diverged" in refusal("average", bad, good, "-o", tmp_path / "out.pt")
    assert not (tmp_path / "out.pt").exists()


def test_infinity_in_a_mask_or_a_record_is_healthy(tmp_path):
    state = {"causal": nn.Transformer.generate_square_subsequent_mask(200), "fc.weight": torch.randn(4, 4)}
    path = save({"model": state, "best": torch.tensor(torch.inf)}, tmp_path / "a.pt")
    run("verify", path, "--strict")
    assert torch.equal(rewritten("shrink", path)[0]["model"]["causal"].float(), state["causal"])


def test_a_schedule_free_optimizer_in_train_mode_is_not_dropped(tmp_path):
    model = nn.Linear(4, 4)
    optimizer = schedulefree.AdamWScheduleFree(model.parameters())
    optimizer.train()
    for _ in range(3):
        model(torch.randn(2, 4)).sum().backward()
        optimizer.step()
    path = save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, tmp_path / "a.pt")
    assert "optimizer.eval()" in refusal("strip", path, "--dry-run")
    assert report("inspect", path)["findings"][0]["command"] is None
    optimizer.eval()
    save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, path)
    assert same(rewritten("strip", path)[0]["model"], model.state_dict())


@pytest.mark.parametrize("normalize", [nn.utils.spectral_norm, parametrizations.spectral_norm])
def test_an_average_has_its_spectral_norm_again(normalize, tmp_path):
    layers = [nn.Sequential(normalize(nn.Conv1d(6, 8, 3))) for _ in range(2)]
    paths = [save(layer.state_dict(), tmp_path / f"{index}.pt") for index, layer in enumerate(layers)]
    run("average", *paths, "-o", tmp_path / "mean.pt")
    mean = layers[0].eval()
    mean.load_state_dict(load(tmp_path / "mean.pt"))
    mean(torch.randn(1, 6, 3))
    assert torch.linalg.matrix_norm(mean[0].weight.flatten(1), 2).item() == pytest.approx(1, abs=1e-3)


def test_masks_and_sparse_tensors_are_averaged_only_where_they_agree(tmp_path):
    def pruned(name, layer):
        return save(layer.state_dict(), tmp_path / name)

    layer = prune.l1_unstructured(nn.Linear(8, 8), "weight", 0.5)
    first = pruned("a.pt", layer)
    run("average", first, pruned("b.pt", layer), "-o", tmp_path / "mean.pt")
    assert torch.equal(load(tmp_path / "mean.pt")["weight_mask"], layer.weight_mask)
    assert "mask" in refusal(
        "average", first, pruned("c.pt", prune.l1_unstructured(layer, "weight", 0.5)), "--dry-run"
    )

    def sparse(name, matrix):
        return save({"fc.weight": matrix.to_sparse()}, tmp_path / name)

    eye = torch.eye(4)
    run("average", sparse("a.pt", eye), sparse("b.pt", 3 * eye), "-o", tmp_path / "mean.pt", "--force")
    assert torch.equal(load(tmp_path / "mean.pt")["fc.weight"].to_dense(), 2 * eye)
    assert "sparse" in refusal("average", tmp_path / "a.pt", sparse("c.pt", eye.flip(0)), "--dry-run")


def test_a_mean_beyond_the_last_dtype_stays_wide(tmp_path):
    wide = save({"bn.running_var": torch.tensor([1e6, 1.0])}, tmp_path / "a.pt")
    narrow = save({"bn.running_var": torch.tensor([6e4, 1.0]).half()}, tmp_path / "b.pt")
    run("average", wide, narrow, "-o", tmp_path / "mean.pt")
    assert load(tmp_path / "mean.pt")["bn.running_var"].tolist() == [530000, 1]


def test_fairseqs_rules_hold_for_fairseq_alone(tmp_path):
    paths = [
        save({"a.version": torch.tensor([x]), "b._float_tensor": torch.tensor([x])}, tmp_path / f"{x}.pt")
        for x in (1.0, 3.0)
    ]
    assert {tensor["status"] for tensor in diff(*paths)["tensors"]} == {"changed"}
    run("average", *paths, "-o", tmp_path / "mean.pt")
    assert [tensor.item() for tensor in load(tmp_path / "mean.pt").values()] == [2, 2]


def test_every_suggested_command_runs_and_saves_what_it_says(tmp_path):
    def wide():
        return nn.Sequential(nn.Linear(256, 256), nn.Linear(256, 256)).state_dict()

    value = {
        "model": wide(),
        "model_ema": wide(),
        "teacher[0]": wide(),
        "log": [float(step) for step in range(150_000)],
    }
    findings = report("inspect", save(value, tmp_path / "a.pt"))["findings"]
    assert {finding["code"] for finding in findings} == {"ema", "second_model", "log"}
    unchanged = report("convert", tmp_path / "a.pt", "--dry-run")["output_bytes"]
    for finding in findings:
        saved = unchanged - report(*shlex.split(finding["command"])[1:], "--force")["output_bytes"]
        assert saved == pytest.approx(finding["bytes"], rel=0.005), finding


@pytest.mark.parametrize(("optimizer", "name"), [(torch.optim.Muon, "(Muon)"), (torch.optim.Rprop, "state,")])
def test_an_optimizer_is_named_only_by_its_own_signs(optimizer, name, tmp_path):
    model = nn.Linear(8, 8, bias=False)
    optimizer = optimizer(model.parameters())
    model(torch.ones(8)).sum().backward()
    optimizer.step()
    path = save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, tmp_path / "a.pt")
    assert name in report("inspect", path)["findings"][0]["message"]
