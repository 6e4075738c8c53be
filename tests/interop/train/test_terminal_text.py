"""Words and names from a file do not reach a terminal as escapes."""

import os
import pty
import shutil
import subprocess

from train_tools import DATA, SMALL_RUN, TRAINED, ckpt, edited, start

CLEAR = "\x1b[2J"


def on_a_terminal(command):
    screen, device = pty.openpty()
    with start(command, stdout=device, stderr=subprocess.DEVNULL), open(screen, errors="replace") as shown:
        os.close(device)
        return shown.readline()


def test_a_translation_is_escaped_on_a_terminal_only(tmp_path):
    for dictionary in shutil.copytree(DATA, tmp_path / "data").glob("dict.*"):
        dictionary.write_text("".join(CLEAR + line for line in dictionary.read_text().splitlines(True)))
    (tmp_path / "text").write_text(dictionary.read_text().split()[0])
    command = f"generate data --path {TRAINED} -s de -t en --input text"
    assert on_a_terminal(command).startswith("S-0\t__de__ \\x1b[2J")
    assert ckpt(command).text.startswith(f"S-0\t__de__ {CLEAR}")


def test_the_error_of_a_rank_is_escaped():
    def rename_criterion(checkpoint):
        checkpoint["optimizer_history"][-1]["criterion_name"] = CLEAR

    ckpt(f"{SMALL_RUN} --max-update 1")
    edited("checkpoints/checkpoint_last.pt", "checkpoints/checkpoint_last.pt", rename_criterion)
    messages = ckpt(f"{SMALL_RUN} --cpu --distributed-world-size 2", status=2).messages
    assert "trained with \\x1b[2J" in messages and CLEAR not in messages
