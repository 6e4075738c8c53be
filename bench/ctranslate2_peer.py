"""Translates a file of tokens with CTranslate2, and prints its tokens a second, without loading."""

import sys
import time
from pathlib import Path

import ctranslate2


def main(model: str, source: str, compute_type: str, *numbers: str) -> None:
    translators, threads, batch, max_length = map(int, numbers)
    sentences = [line.split() for line in Path(source).read_text(encoding="utf-8").splitlines()]
    translator = ctranslate2.Translator(
        model, compute_type=compute_type, inter_threads=translators, intra_threads=threads
    )
    start = time.perf_counter()
    results = translator.translate_batch(
        sentences, beam_size=5, max_batch_size=batch, max_decoding_length=max_length
    )
    seconds = time.perf_counter() - start
    # ckpt counts each sentence's </s>.
    print(sum(len(result.hypotheses[0]) + 1 for result in results) / seconds)


if __name__ == "__main__":
    main(*sys.argv[1:])
