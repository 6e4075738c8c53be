"""Whatever goes wrong while the trainer saves, each checkpoint is the old one or the whole new one."""

import itertools
import shlex
import signal
import zipfile

import pytest
from faults import Faulty, restore, snapshot, visible
from train_tools import DATA, DE_EN, PROGRAM, assert_identical, ckpt, load

# Few tensors and no moments, since each write of a save takes a run of its own.
RUN = f"""train {DATA} {DE_EN} --arch transformer --encoder-layers 0 --decoder-layers 0 --encoder-embed-dim 8
    --optimizer sgd --lr 0.1 --max-tokens 400 --save-dir . --disable-validation --save-interval-updates 1
    --keep-interval-updates 1"""


@pytest.mark.parametrize(
    ("action", "kind"), [*itertools.product(["fail", "kill"], ["sync", "rename"]), ("fail", "write")]
)
def test_any_one_operation_of_a_save_may_go_wrong(action, kind, tmp_path, record_property):
    folder = tmp_path / "run"
    folder.mkdir()
    ckpt(f"{RUN} --max-update 1", cwd=folder)
    before = snapshot(folder)
    ckpt(f"{RUN} --max-update 2", cwd=folder)
    names, weights = snapshot(folder).keys(), load(folder / "checkpoint_last.pt")["model"]
    assert names == {"checkpoint_1_2.pt", "checkpoint_last.pt"}

    for number in itertools.count(1):
        restore(folder, before)
        faulty = Faulty(
            [PROGRAM, *shlex.split(RUN), "--max-update", "2"], folder, kind, number, action
        ).finish()
        now = snapshot(folder)
        assert "checkpoint_last.pt" in now, faulty.name
        fresh = {name for name, data in visible(now).items() if data != before.get(name)}
        for name in fresh:
            assert zipfile.ZipFile(folder / name).testzip() is None
            assert_identical(load(folder / name)["model"], weights)
        if faulty.status == 0:
            assert fresh == names, faulty.name
        elif action == "kill":
            assert faulty.status == -signal.SIGKILL
        else:
            error = faulty.message.splitlines()[-1]
            assert faulty.status == 2 and "checkpoint" in error, faulty.message
            assert "Input/output error" in error or "No space left" in error
            assert now == visible(now) and before.keys() <= now.keys(), "something was left behind, or pruned"
        if not faulty.struck:
            break
    assert number > 1 and faulty.status == 0
    record_property("faults", number - 1)
