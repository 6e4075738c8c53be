"""Translates WORK/test.en with the two exports in WORK, and compares their lines with ckpt's."""

import sys
from pathlib import Path

import ctranslate2
import sentencepiece
import transformers

MOST_TOKENS = 100
BATCH_SIZE = 100


def with_transformers(folder: Path, lines: list[str]) -> list[str]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)
    translations: list[str] = []
    for first in range(0, len(lines), BATCH_SIZE):
        batch = tokenizer(lines[first : first + BATCH_SIZE], padding=True, return_tensors="pt")
        ids = model.generate(**batch, num_beams=1, max_length=MOST_TOKENS + 2)
        translations += tokenizer.batch_decode(ids, skip_special_tokens=True)
    return translations


def with_ctranslate2(folder: Path, lines: list[str]) -> list[str]:
    pieces = sentencepiece.SentencePieceProcessor(str(folder / "sentencepiece.model"))
    results = ctranslate2.Translator(str(folder)).translate_batch(
        pieces.encode(lines, out_type=str),
        beam_size=1,
        max_decoding_length=MOST_TOKENS,
        max_batch_size=BATCH_SIZE,
    )
    return [pieces.decode(result.hypotheses[0]).strip() for result in results]


def main(work: Path) -> None:
    lines, expected = ((work / name).read_text("utf-8").splitlines() for name in ("test.en", "ckpt.de"))
    served = {
        "transformers": with_transformers(work / "huggingface", lines),
        "CTranslate2": with_ctranslate2(work / "ctranslate2", lines),
    }
    for name, found in served.items():
        same = sum(ours == theirs for ours, theirs in zip(expected, found, strict=True))
        print(f"{name}: {same} of {len(lines)} translations are ckpt's")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
