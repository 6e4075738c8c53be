"""The commands on the trainer's pages run as they are written. tests/support/manual.py has the rules."""

from pathlib import Path

from manual import ROOT, TRAINER_PAGES, Step, run, run_pages, steps_of
from train_tools import ckpt


def test_the_trainers_pages(tmp_path):
    run_pages(TRAINER_PAGES, tmp_path)


def test_the_clusters_job_can_be_planned(tmp_path):
    (job,) = steps_of((ROOT / "docs/scale.md").read_text(), needs="cluster")
    for language in ("de", "fr", "en"):
        Path(f"text.{language}").write_text("one two\nthree\n")
    for shard, source in (("shard0", "de"), ("shard1", "fr")):
        ckpt(f"preprocess -s {source} -t en --trainpref text --validpref text --destdir {shard}")
    command = job.command[job.command.index("ckpt train") :]
    run([Step(f"{command} --distributed-world-size 16 --dry-run", [])], tmp_path)
