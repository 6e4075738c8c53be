"""A model whose vocabulary has changed loads with its tokenizer, and computes what it did."""

import io
import json
import shutil
from pathlib import Path

import pytest
import sentencepiece
import torch
import transformers
from tiny_folders import CORPUS, load_folder, make_folder
from toolkit import load, refusal, report, save
from torch import nn

TEXTS = ["the red dog runs", "a cat sees the dog"]


@pytest.fixture(autouse=True)
def _seeded_in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


def write_list(tokens, path="tokens.txt"):
    Path(path).write_text("".join(f"{token}\n" for token in tokens))
    return path


def ids_of(tokenizer):
    return tokenizer.get_vocab() | getattr(tokenizer, "lang_token_to_id", {})


@torch.no_grad()
def assert_same_logits(before, after, texts):
    """For the tokens that both have."""
    (old, old_tokenizer), (new, tokenizer) = before, after
    old_ids, ids = ids_of(old_tokenizer), ids_of(tokenizer)
    kept = [token for token in ids if old_ids.get(token, 1e9) < old.config.vocab_size]
    for text in texts:
        tokens = tokenizer.convert_ids_to_tokens(tokenizer(text).input_ids)
        assert tokens == old_tokenizer.convert_ids_to_tokens(old_tokenizer(text).input_ids)
        logits = []
        for model, numbers in ((old, old_ids), (new, ids)):
            given = torch.tensor([[numbers[token] for token in tokens]])
            more = {"decoder_input_ids": given} if model.config.is_encoder_decoder else {}
            logits.append(model(given, **more).logits[..., [numbers[token] for token in kept]])
        torch.testing.assert_close(*logits)


def trimmed(folder, texts=TEXTS, more=()):
    before = load_folder(folder)
    tokens = sorted({token for text in texts for token in before[1].tokenize(text)})
    report("edit", folder, "-o", "out", "--new-dict", write_list([*tokens, *more]))
    after = load_folder("out")
    assert report("verify", "out")["faults"] == []
    assert_same_logits(before, after, texts)
    return before, after


@pytest.mark.parametrize("family", ["bart", "m2m100", "mbart50", "nllb", "marian", "xlmr", "gpt2"])
def test_a_model_trimmed_to_a_corpus_gives_its_old_logits(family):
    (old, old_tokenizer), (new, tokenizer) = trimmed(make_folder(family, Path("in")))
    assert new.config.vocab_size < old.config.vocab_size
    for name in ("eos_token_id", "pad_token_id", "decoder_start_token_id"):
        if (old_id := getattr(old.config, name, None)) is not None:
            assert tokenizer.convert_ids_to_tokens(
                getattr(new.config, name)
            ) == old_tokenizer.convert_ids_to_tokens(old_id)
    if family in ("bart", "gpt2"):
        assert tokenizer.decode(tokenizer("Straße 7").input_ids, skip_special_tokens=True) == "Straße 7"


def test_barts_own_tokenizer_is_trimmed():
    from huggingface_hub import snapshot_download

    try:
        shutil.copytree(
            snapshot_download("facebook/bart-base", allow_patterns=["*.json", "*.txt"]),
            "in",
            ignore=shutil.ignore_patterns("*.safetensors", "*.bin"),
        )
    except OSError as error:
        pytest.skip(f"bart-base cannot be downloaded: {error}")
    sizes = {
        "d_model": 12,
        "encoder_layers": 1,
        "decoder_layers": 1,
        "encoder_ffn_dim": 8,
        "decoder_ffn_dim": 8,
    }
    model = transformers.BartForConditionalGeneration(transformers.BartConfig.from_pretrained("in", **sizes))
    model.final_logits_bias.normal_()
    model.save_pretrained("in")
    texts = ["Checkpoints shouldn't be <mask> than 1,024 MB.", "Übergrößen — 日本語, naïvely!"]
    _, (new, tokenizer) = trimmed("in", texts)
    assert new.config.vocab_size < 400
    Path("out/tokenizer.json").unlink()
    texts = [text.replace("<mask>", "larger") for text in texts]  # only that file says how to find it
    assert transformers.AutoTokenizer.from_pretrained("out")(texts).input_ids == tokenizer(texts).input_ids


def test_every_id_in_the_settings_follows_its_token():
    folder = make_folder("m2m100", Path("in"))
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    kept = tokenizer.convert_tokens_to_ids(tokenizer.tokenize("dog")[0])
    gone = tokenizer.convert_tokens_to_ids("q")
    settings = json.loads((folder / "generation_config.json").read_text())
    settings |= {
        "forced_bos_token_id": tokenizer.get_lang_id("de"),
        "bad_words_ids": [[kept], [kept, gone]],
        "suppress_tokens": [gone],
        "_from_model_config": False,
    }
    (folder / "generation_config.json").write_text(json.dumps(settings))
    _, (new, new_tokenizer) = trimmed(folder)
    assert new.generation_config.bad_words_ids == [
        new_tokenizer.convert_tokens_to_ids(tokenizer.convert_ids_to_tokens([kept]))
    ]
    assert new.generation_config.suppress_tokens is None
    written = new.generate(**new_tokenizer(TEXTS[0], return_tensors="pt"), max_new_tokens=3)
    assert written[0, 1] == new_tokenizer.get_lang_id("de") != tokenizer.get_lang_id("de")


@pytest.mark.parametrize(("family", "word"), [("bart", "Ġzebra"), ("m2m100", "▁zebra"), ("xlmr", "▁zebra")])
def test_new_tokens_are_found_in_text_and_start_at_the_mean(family, word):
    (old, _), (new, tokenizer) = trimmed(make_folder(family, Path("in")), more=[word, "<x-1>"])
    tokens = tokenizer.tokenize("the zebra<x-1>")
    assert tokens[-2:] == [word, "<x-1>"]
    for row in new.get_input_embeddings().weight[tokenizer.convert_tokens_to_ids(tokens[-2:])]:
        torch.testing.assert_close(row, old.get_input_embeddings().weight.mean(0))


def assert_rows_follow(before, after):
    (old, old_tokenizer), (new, tokenizer) = before, after
    old_ids = ids_of(old_tokenizer)
    tables = [model.get_input_embeddings().weight for model in (old, new)]
    for token, row in ids_of(tokenizer).items():
        torch.testing.assert_close(
            tables[1][row], tables[0][old_ids[token]] if token in old_ids else tables[0].mean(0)
        )


def bert_folder(name, tokens):
    tokenizer = transformers.BertTokenizer(vocab={token: index for index, token in enumerate(tokens)})
    tokenizer.save_pretrained(name)
    write_list(tokens, f"{name}/vocab.txt")
    sizes = {"hidden_size": 4, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 4}
    model = transformers.BertForMaskedLM(transformers.BertConfig(vocab_size=len(tokens), **sizes))
    model.cls.predictions.bias.data.normal_()
    model.save_pretrained(name)
    return load_folder(name)


def test_a_vocab_txt_gives_its_own_ids():
    specials = ["[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    before = bert_folder("in", ["[PAD]", "[unused0]", *specials, "cat", "dog", "##s", "run"])
    tokens = [*specials, "[PAD]", "##s", "owl", "dog"]
    report("edit", "in", "-o", "out", "--new-dict", write_list(tokens, "vocab.txt"))
    after = load_folder("out")
    assert Path("out/vocab.txt").read_text().split() == tokens and after[0].config.pad_token_id == 4
    assert after[1]("owls").input_ids == [1, 6, 5, 2]
    assert_same_logits(before, after, ["dogs"])


@pytest.mark.parametrize("given", ["new/tokenizer.json", "new"])
def test_a_retrained_tokenizer_takes_the_old_ones_place(given):
    before = load_folder(make_folder("bart", Path("in")))
    retrained = before[1].train_new_from_iterator([*TEXTS, "zebras graze"] * 3, 280, show_progress=False)
    retrained.save_pretrained("new")
    report("edit", "in", "-o", "out", "--new-dict", given)
    after = load_folder("out")
    assert after[1]("the <mask> zebras").input_ids == retrained("the <mask> zebras").input_ids
    assert_rows_follow(before, after)


@pytest.mark.parametrize(("family", "kind"), [("m2m100", "bpe"), ("xlmr", "unigram"), ("nllb", "bpe")])
def test_a_sentencepiece_model_takes_the_old_ones_place(family, kind):
    before = load_folder(make_folder(family, Path("in")))
    model = io.BytesIO()
    text = [line.replace("dog", "zebra") for line in CORPUS]
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(text), model_writer=model, vocab_size=38, model_type=kind, minloglevel=2
    )
    Path("new.model").write_bytes(model.getvalue())
    report("edit", "in", "-o", "out", "--new-dict", "new.model")
    after = load_folder("out")
    expected = sentencepiece.SentencePieceProcessor("new.model").encode(text[:9], out_type=str)
    assert [after[1].tokenize(line) for line in text[:9]] == expected
    assert (
        sentencepiece.SentencePieceProcessor("out/sentencepiece.bpe.model").encode(text[:9], out_type=str)
        == expected
    )
    assert_rows_follow(before, after)


def test_what_would_break_the_tokenizer_is_refused():
    make_folder("bart", Path("in")), bert_folder("other", ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a"])
    edit = ["edit", "in", "--dry-run", "--new-dict"]
    assert "only 0 of its 2 tokens" in refusal(*edit, write_list(["zebras", "graze"]))
    assert "another kind of tokenizer" in refusal(*edit, "other/tokenizer.json")
    assert "--vocab-weight x matches no weight" in refusal(*edit, write_list(["a"]), "--vocab-weight", "x")


def test_any_model_and_its_optimizer_go_on_training():
    def make(size):
        model = nn.Sequential(nn.Embedding(size, 3), nn.Linear(3, size))
        return model, torch.optim.Adam(model.parameters())

    def step(model, optimizer):
        model(torch.tensor([1, 2])).square().sum().backward()
        optimizer.step()

    old, old_optimizer = make(5)
    step(old, old_optimizer)
    save(
        {
            "model": old.state_dict(),
            "optimizer": old_optimizer.state_dict(),
            "config": {"vocab_size": 5, "eos_token_id": 4},
        },
        "a.pt",
    )
    edit = ["edit", "a.pt", "-o", "b.pt", "--old-dict", write_list("abcde", "old.txt"), "--new-dict"]
    assert "config/eos_token_id names token 4" in refusal(*edit, write_list("cb"))
    report(*edit, write_list("ecbz"))
    (new, optimizer), edited = make(4), load("b.pt")
    new.load_state_dict(edited["model"]), optimizer.load_state_dict(edited["optimizer"])
    assert edited["config"] == {"vocab_size": 4, "eos_token_id": 0}
    for before, after in zip(old.parameters(), new.parameters(), strict=True):
        assert torch.equal(after[:3], before[[4, 2, 1]])
        assert torch.equal(
            optimizer.state[after]["exp_avg"][:3], old_optimizer.state[before]["exp_avg"][[4, 2, 1]]
        )
    step(new, optimizer)


@pytest.mark.parametrize("family", ["bart", "m2m100"])
def test_the_vocabulary_inside_a_checkpoint_follows(family):
    before = load_folder(make_folder(family, Path("in")))
    report("convert", "in", "--to", "fairseq", "-o", "a.pt")
    lines = load("a.pt")["text"]["source"]["dictionary"].splitlines()
    report("edit", "a.pt", "-o", "b.pt", "--new-dict", write_list([lines[7], lines[2]]))
    edited = load("b.pt")
    symbols = [
        "<s>",
        "<pad>",
        "</s>",
        "<unk>",
        *(line.split()[0] for line in edited["text"]["source"]["dictionary"].splitlines()),
    ]
    assert symbols[4:6] == [lines[7].split()[0], lines[2].split()[0]]
    assert ("<mask>" if family == "bart" else "__de__") in symbols
    rows = [ids_of(before[1])[symbol] for symbol in symbols if not symbol.startswith("madeupword")]
    assert torch.equal(
        edited["model"]["encoder.embed_tokens.weight"][: len(rows)],
        before[0].get_input_embeddings().weight[rows],
    )
