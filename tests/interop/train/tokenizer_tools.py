"""Made-up text, and the tokenizers that the real libraries learn from it."""

import io
import json
import random
from pathlib import Path

from data_files import read_dictionary, sentences_in

WORDS = """the a cat dog sees follows well-known old young man woman street market it's dogs' Mr. Dr. No. 5
    1,200.5 Straße schön größer l'eau aujourd'hui naïve U.S. e.g. (red) "blue" 50% $7 here, there; why? stop!
    and/or"""


def prose(count=300, seed=0):
    draw = random.Random(seed)
    return [" ".join(draw.choices(WORDS.split(), k=draw.randint(3, 9))) + "." for _ in range(count)]


def write_lines(lines, path="text"):
    Path(path).write_bytes("".join(f"{line}\n" for line in lines).encode())
    return lines


def write_pairs(prefix="text", count=300):
    return write_lines(prose(count), f"{prefix}.en"), write_lines(prose(count, seed=1), f"{prefix}.de")


def symbols_in(prefix, dictionary):
    symbols = read_dictionary(dictionary).symbols
    return [" ".join(symbols[token] for token in sentence) for sentence in sentences_in(prefix)]


def learn_sentencepiece(path, lines=None, **settings):
    import sentencepiece

    model = io.BytesIO()
    settings = {"vocab_size": 80, "character_coverage": 1, "minloglevel": 2, "num_threads": 1} | settings
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines or prose()), model_writer=model, **settings
    )
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_bytes(model.getvalue())
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())


def learn_codes(lines, path="codes", merges=60):
    from subword_nmt.learn_bpe import learn_bpe

    with open(path, "w", encoding="utf-8") as file:
        learn_bpe(io.StringIO("\n".join(lines)), file, merges)
    return read_codes(path)


def read_codes(path):
    from subword_nmt.apply_bpe import BPE

    with open(path, encoding="utf-8") as file:
        return BPE(file)


def write_moses_prefixes(folder="prefixes"):
    from sacremoses import MosesTokenizer

    Path(folder).mkdir()
    for language in ("en", "de", "fr", "it", "cs", "zh"):
        write_lines(MosesTokenizer(language).NONBREAKING_PREFIXES, f"{folder}/nonbreaking_prefix.{language}")


def pieces_of(processor):
    return [processor.id_to_piece(index) for index in range(3, len(processor))]


def save_marian_tokenizer(folder):
    from transformers import MarianTokenizer

    source = learn_sentencepiece("parts/source.spm")
    target = learn_sentencepiece("parts/target.spm", [line.upper() for line in prose()], vocab_size=70)
    symbols = ["</s>", "<unk>", ">>fra<<", *sorted({*pieces_of(source), *pieces_of(target)}), "<pad>"]
    Path("parts/vocab.json").write_text(json.dumps({symbol: index for index, symbol in enumerate(symbols)}))
    tokenizer = MarianTokenizer("parts/source.spm", "parts/target.spm", "parts/vocab.json")
    tokenizer.save_pretrained(folder)
    return tokenizer


def save_m2m100_tokenizer(folder):
    from transformers import M2M100Tokenizer

    processor = learn_sentencepiece("parts/model", model_type="bpe")
    symbols = ["<s>", "<pad>", "</s>", "<unk>", *sorted(pieces_of(processor))]
    Path("parts/vocab.json").write_text(json.dumps({symbol: index for index, symbol in enumerate(symbols)}))
    tokenizer = M2M100Tokenizer("parts/vocab.json", "parts/model")
    tokenizer.save_pretrained(folder)
    return tokenizer
