import os
import re
import subprocess

from train_tools import ONE_THREAD, ROOT


def test_the_recipe_learns_to_translate_prices(tmp_path):
    recipe = [ROOT / "samples/translation/run.sh", ROOT / "build/bin/ckpt", tmp_path]
    result = subprocess.run(recipe, env=os.environ | ONE_THREAD, capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stderr
    assert float(re.search(r"BLEU4 = ([\d.]+)", result.stdout)[1]) > 85
    assert (tmp_path / "prices.pt").stat().st_size < 1.05 * (tmp_path / "released.pt").stat().st_size
