"""A merged model gives the logits that PEFT gives with the adapter apart."""

import copy
import json
import re
import shutil

import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from toolkit import listing, load, refusal, report, run, save

TOKENS = torch.tensor([[1, 5, 9, 33, 2, 49, 7]])
SIZES = dict(vocab_size=50, hidden_size=40, intermediate_size=74, num_hidden_layers=2, num_attention_heads=2)


def llama(**options):
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**SIZES | options, num_key_value_heads=1))


def tied_llama():
    return llama(tie_word_embeddings=True)


def gpt2():
    return transformers.GPT2LMHeadModel(
        transformers.GPT2Config(vocab_size=50, n_embd=40, n_layer=1, n_head=2)
    )


def gemma():
    return transformers.GemmaForCausalLM(transformers.GemmaConfig(**SIZES, num_key_value_heads=1, head_dim=8))


def mamba():
    return transformers.MambaForCausalLM(
        transformers.MambaConfig(vocab_size=50, hidden_size=8, num_hidden_layers=1)
    )


def t5():
    config = transformers.T5Config(vocab_size=50, d_model=32, d_kv=8, d_ff=40, num_layers=1, num_heads=2)
    return transformers.T5ForConditionalGeneration(config)


def bart():
    layers = dict(encoder_layers=1, decoder_layers=1, encoder_ffn_dim=8, decoder_ffn_dim=8)
    return transformers.BartForConditionalGeneration(
        transformers.BartConfig(vocab_size=50, d_model=32, **layers)
    )


def bert():
    return transformers.BertForMaskedLM(transformers.BertConfig(**SIZES))


def trained(model, **options):
    """The model with an adapter, every parameter of which has moved."""
    adapted = peft.get_peft_model(model, peft.LoraConfig(**{"r": 4, "lora_alpha": 6} | options))
    for parameter in adapted.parameters():
        if parameter.requires_grad:
            parameter.data += 0.1 * torch.randn_like(parameter)
    return adapted.eval()


def logits(model):
    extra = {"decoder_input_ids": TOKENS} if model.config.is_encoder_decoder else {}
    return model(input_ids=TOKENS, **extra).logits


def loaded(folder):
    """By the class that the folder names, which must find each of its weights."""
    (name,) = json.loads((folder / "config.json").read_text())["architectures"]
    model, found = getattr(transformers, name).from_pretrained(folder, output_loading_info=True)
    assert not found["missing_keys"]
    return model


def save_pair(folder, make=llama, vocabulary=None, **options):
    make().save_pretrained(folder / "base")
    model = loaded(folder / "base")
    if vocabulary:
        model.resize_token_embeddings(vocabulary, mean_resizing=False)
    adapted = trained(model, **options)
    adapted.save_pretrained(folder / "adapter")
    return adapted


def merged(folder, *flags):
    found = report("merge", folder / "base", folder / "adapter", "-o", folder / "merged", *flags)
    assert found["output_bytes"] == sum(file.stat().st_size for file in (folder / "merged").iterdir())
    return loaded(folder / "merged")


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=2e-5)


ALL = dict(target_modules="all-linear")
EMBEDDINGS = dict(target_modules=["embed_tokens", "lm_head", "q_proj"])
OPTIONS = {
    "plain": (llama, ALL),
    "rsLoRA": (llama, ALL | dict(use_rslora=True)),
    "DoRA": (llama, ALL | dict(use_dora=True)),
    "patterns": (
        llama,
        ALL
        | dict(
            rank_pattern={"k_proj": 2, r"^model.layers.1.mlp.(up|down)_proj": 7, "proj": 9},
            alpha_pattern={"0.self_attn.v_proj": 20, "k_proj": 0.5},
        ),
    ),
    "biases": (lambda: llama(attention_bias=True), dict(bias="all")),
    "lora_bias": (lambda: llama(attention_bias=True), dict(lora_bias=True)),
    "orthogonal": (llama, dict(init_lora_weights="orthogonal")),
    "fan_in_fan_out": (gpt2, ALL | dict(fan_in_fan_out=True)),
    "fan_in_fan_out, DoRA": (gpt2, ALL | dict(use_dora=True)),
    "Conv1D beside Linear": (gpt2, dict(target_modules=["c_proj", "lm_head"])),
    "embeddings": (llama, EMBEDDINGS),
    "embeddings, DoRA": (llama, EMBEDDINGS | dict(use_dora=True)),
    "scaled embeddings": (gemma, dict(target_modules=["embed_tokens"], task_type="CAUSAL_LM")),
    "embeddings of no known name": (mamba, dict(target_modules=["embeddings"])),
    "grown Mamba": (mamba, dict(target_modules=["in_proj"], vocabulary=57)),
    "modules_to_save": (llama, dict(modules_to_save=["lm_head", "norm"])),
    "grown": (llama, dict(vocabulary=57)),
    "grown, adapted": (llama, EMBEDDINGS | dict(vocabulary=57)),
    "grown, saved": (llama, dict(vocabulary=57, modules_to_save=["embed_tokens", "lm_head"])),
    "grown T5": (t5, dict(vocabulary=57, task_type="SEQ_2_SEQ_LM")),
    "grown BART": (bart, dict(vocabulary=57, target_modules=["fc1"])),
    "grown BERT": (bert, dict(vocabulary=57)),
}


@pytest.mark.parametrize("name", OPTIONS)
def test_each_option_gives_pefts_logits(name, tmp_path):
    make, options = OPTIONS[name]
    expected = logits(save_pair(tmp_path, make, **options))
    assert_close(logits(merged(tmp_path)), expected)
    assert not torch.allclose(logits(loaded(tmp_path / "base"))[..., :50], expected[..., :50], atol=1e-3)


@pytest.mark.parametrize(
    ("options", "stays_tied"),
    [
        ({}, True),
        (dict(vocabulary=57), True),
        (dict(target_modules=["embed_tokens"]), False),
        (dict(target_modules=["lm_head"], vocabulary=57), False),
        (EMBEDDINGS, False),
        (dict(target_modules=["embed_tokens"], ensure_weight_tying=True), True),
        (dict(modules_to_save=["lm_head"]), False),
        (dict(modules_to_save=["embed_tokens"]), False),
        (dict(modules_to_save=["embed_tokens"], vocabulary=57), False),
        (dict(modules_to_save=["embed_tokens"], ensure_weight_tying=True), True),
    ],
    ids=str,
)
def test_embeddings_stay_tied_only_if_the_adapter_treats_them_alike(options, stays_tied, tmp_path):
    expected = logits(save_pair(tmp_path, tied_llama, **options))
    model = merged(tmp_path)
    assert_close(logits(model), expected)
    assert model.config.tie_word_embeddings == stays_tied
    assert ("lm_head.weight" not in load_file(tmp_path / "merged/model.safetensors")) == stays_tied


def test_a_model_that_cannot_be_untied_is_refused(tmp_path):
    save_pair(tmp_path, t5, modules_to_save=["lm_head"])
    assert "cannot untie" in refusal("merge", tmp_path / "base", tmp_path / "adapter", "--dry-run")


@pytest.mark.parametrize(
    "make", [tied_llama, lambda: transformers.BertModel(transformers.BertConfig(**SIZES))]
)
def test_a_classifier_brings_its_head(make, tmp_path):
    make().save_pretrained(tmp_path / "base")
    model = transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path / "base", num_labels=3)
    adapted = trained(model, task_type="SEQ_CLS")
    adapted.save_pretrained(tmp_path / "adapter")
    assert_close(logits(merged(tmp_path)), logits(adapted))


class Mixed(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.cube = torch.nn.Conv3d(2, 3, (1, 2, 3))
        self.square = torch.nn.Conv2d(3, 5, 3, stride=2, padding=1)
        self.point = torch.nn.Conv2d(5, 4, 1)
        self.line = torch.nn.Conv1d(4, 6, 2)
        self.attention = torch.nn.MultiheadAttention(6, 2)

    def forward(self, inputs):
        hidden = self.line(self.point(self.square(self.cube(inputs)[:, :, 0])).flatten(2)).transpose(1, 2)
        return self.attention(hidden, hidden, hidden)[0]


@pytest.mark.parametrize("dora", [False, True])
def test_convolutions_merge_into_a_state_dict(dora, tmp_path):
    model, inputs = Mixed(), torch.randn(2, 2, 1, 7, 8)
    base = save({"model": model.state_dict(), "epoch": 3}, tmp_path / "base.pt")
    modules = ["cube", "square", "point", "line"]
    adapted = trained(copy.deepcopy(model), target_modules=modules, use_dora=dora)
    adapted.save_pretrained(tmp_path / "adapter", safe_serialization=False)
    run("merge", base, tmp_path / "adapter", "-o", tmp_path / "merged.pt")
    model.load_state_dict(load(tmp_path / "merged.pt")["model"])
    assert_close(model(inputs), adapted(inputs))
    trained(model, target_modules=["attention"]).save_pretrained(tmp_path / "attention")
    assert "MultiheadAttention" in refusal("merge", base, tmp_path / "attention", "--dry-run")


def test_a_state_dict_that_loses_a_tie_says_so(tmp_path):
    adapted = save_pair(tmp_path, tied_llama, target_modules=["lm_head"])
    base = save(loaded(tmp_path / "base").state_dict(), tmp_path / "base.pt")
    found = report("merge", base, tmp_path / "adapter", "-o", tmp_path / "merged.pt")
    model = llama()
    model.load_state_dict(load(tmp_path / "merged.pt"))
    assert_close(logits(model), logits(adapted))
    assert found["warning_codes"] == ["untied"]


@pytest.mark.parametrize("dora", [False, True])
def test_scale_is_pefts(dora, tmp_path):
    adapted = save_pair(tmp_path, use_dora=dora)
    with peft.helpers.rescale_adapter_scale(adapted, 0.25):
        assert_close(logits(merged(tmp_path, "--scale", 0.25)), logits(adapted))


def test_large_weights_are_rounded_once(tmp_path):
    model = torch.nn.Sequential(torch.nn.Embedding(900, 333), torch.nn.Linear(333, 1001)).bfloat16()
    save_file(model.state_dict(), tmp_path / "base.safetensors")
    adapted = trained(model.double(), target_modules=["0", "1"], use_dora=True).float().double()
    adapted.save_pretrained(tmp_path / "adapter")
    exact = adapted.merge_and_unload().state_dict()
    common = [tmp_path / "base.safetensors", "--adapter", tmp_path / "adapter", "--force", "-o"]
    for command, dtype in [(["convert"], torch.bfloat16), (["cast", "--dtype", "fp16"], torch.float16)]:
        run(*command, *common, tmp_path / "out.safetensors")
        for name, weight in load_file(tmp_path / "out.safetensors").items():
            assert weight.dtype == dtype
            # Only a value that float32 cannot tell from a midpoint may go the other way.
            assert (weight != exact[name].to(dtype)).float().mean() < 1e-3
            torch.testing.assert_close(weight, exact[name].to(dtype))


def test_a_quantized_base_is_dequantized_first(tmp_path):
    llama(hidden_size=64, intermediate_size=128).save_pretrained(tmp_path / "plain")
    settings = transformers.BitsAndBytesConfig(
        load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True
    )
    model = transformers.LlamaForCausalLM.from_pretrained(tmp_path / "plain", quantization_config=settings)
    model.save_pretrained(tmp_path / "base")
    adapted = trained(model)
    adapted.save_pretrained(tmp_path / "adapter")
    result = merged(tmp_path)
    assert not hasattr(result.config, "quantization_config")
    # In eval mode, bitsandbytes may compute in bfloat16.
    assert_close(logits(result), logits(adapted.train()))


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pair")
    torch.manual_seed(0)
    save_pair(folder)
    merged(folder)
    return folder


def test_each_writing_command_merges_an_adapter_or_refuses_the_flag(pair, tmp_path):
    arguments = {
        "average": [pair / "base"],
        "cast": ["--dtype", "bf16"],
        "edit": ["--set", "rms_norm_eps=0.001"],
        "fit": ["--to", pair / "base"],
        "quantize": ["--type", "int8"],
    }
    commands = re.findall(
        r"^  (\w+)", run("--help").stdout.split("Writing:")[1].split("\n\n")[0], re.MULTILINE
    )
    takers = [command for command in commands if "--adapter " in run(command, "--help").stdout]
    assert set(commands) - set(takers) <= {"merge", "recover", "pack", "unpack", "clean"}
    for command in commands:
        own = arguments.get(command, [])
        given = [command, pair / "base", *own, "--adapter", pair / "adapter", "-o", tmp_path / command]
        if command not in takers:
            assert "no flag --adapter" in refusal(*given)
            continue
        run(*given)
        own = [pair / "merged"] if command == "average" else own
        run(command, pair / "merged", *own, "-o", tmp_path / "two steps", "--force")
        assert listing(tmp_path / command) == listing(tmp_path / "two steps"), command


def changed_adapter(pair, folder, tensors=lambda tensors: None, **settings):
    adapter = shutil.copytree(pair / "adapter", folder / "adapter")
    config = json.loads((adapter / "adapter_config.json").read_text())
    (adapter / "adapter_config.json").write_text(json.dumps(config | settings))
    state = load_file(adapter / "adapter_model.safetensors")
    tensors(state)
    save_file(state, adapter / "adapter_model.safetensors")
    return adapter


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (dict(peft_type="IA3"), "IA3"),
        (dict(peft_type="ADALORA"), "ADALORA"),
        (dict(init_lora_weights="pissa_niter_4"), "pissa_niter_4"),
        (dict(layer_replication=[[0, 2], [1, 2]]), "layer_replication"),
        (dict(trainable_token_indices=[0]), "trainable_token_indices"),
        (dict(target_parameters=["gate_up_proj"]), "target_parameters"),
        (dict(alora_invocation_tokens=[1]), "alora_invocation_tokens"),
        (dict(use_qalora=True), "use_qalora"),
        (dict(use_next_years_lora=True), "use_next_years_lora"),
        (dict(use_dora=True), "lora_magnitude_vector"),
        (dict(r=5), "rank 5"),
        (dict(lora_alpha="8"), "lora_alpha"),
        (dict(alpha_pattern={"(": 1}), "alpha_pattern"),
    ],
    ids=str,
)
def test_what_is_not_implemented_is_refused_by_name(settings, words, pair, tmp_path):
    adapter = changed_adapter(pair, tmp_path, **settings)
    message = refusal("merge", pair / "base", adapter, "--dry-run")
    assert words in message and str(adapter) in message


QUERY = "base_model.model.model.layers.0.self_attn.q_proj"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda s: s.update({k.replace(".1.", ".2."): v.clone() for k, v in s.items()}), "no place for"),
        (lambda s: s.update({"base_model.model.score.weight": torch.ones(2, 40)}), "no place for score"),
        (lambda s: s.update({"base_model.model.model.norm.weight": torch.ones(41)}), "[41]"),
        (lambda s: s.update({"base_model.model.lm_head.weight": torch.ones(51, 40)}), "embed_tokens"),
        (lambda s: s.update({f"{QUERY}.lora_A.weight": torch.ones(4, 41)}), "[40, 41]"),
        (lambda s: s.update({f"{QUERY}.lora_E": torch.ones(4, 1)}), "lora_E"),
        (lambda s: s.pop(f"{QUERY}.lora_B.weight"), "lacks"),
        (lambda s: s[f"{QUERY}.lora_B.weight"].fill_(torch.nan), "nan"),
        (lambda s: s.clear(), "no LoRA"),
    ],
)
def test_a_tensor_that_does_not_fit_is_an_error(change, words, pair, tmp_path):
    adapter = changed_adapter(pair, tmp_path, change)
    assert words in refusal("merge", pair / "base", adapter, "-o", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_inputs_are_safe_and_the_adapters_tokenizer_comes_along(pair, tmp_path):
    base, adapter = shutil.copytree(pair / "base", tmp_path / "base"), changed_adapter(pair, tmp_path)
    assert "adapter_config.json" in refusal("merge", adapter, base, "--dry-run")
    assert "it is the input" in refusal("merge", base, adapter, "-o", adapter, "--force")
    for folder, words in [(base, ["a"]), (adapter, ["a", "b"])]:
        vocabulary = {word: index for index, word in enumerate(["[UNK]", *words])}
        transformers.BertTokenizer(vocab=vocabulary).save_pretrained(folder)
    run("merge", base, adapter, "-o", tmp_path / "out")
    assert transformers.AutoTokenizer.from_pretrained(tmp_path / "out").tokenize("a b") == ["a", "b"]


def test_no_adapter_stays_where_transformers_would_add_it_again(tmp_path):
    adapted = save_pair(tmp_path, **ALL)
    base, adapter = tmp_path / "base", tmp_path / "adapter"
    occupied = shutil.copytree(adapter, tmp_path / "occupied")
    before = listing(occupied)
    assert "adapter_config.json over the new model" in refusal(
        "merge", base, adapter, "-o", occupied, "--force"
    )
    assert listing(occupied) == before

    shutil.copytree(adapter, base, dirs_exist_ok=True)
    assert_close(logits(merged(tmp_path)), logits(adapted))


def test_generation_stops_where_the_adapter_was_trained_to(tmp_path):
    save_pair(tmp_path, **ALL)
    (tmp_path / "adapter/tokenizer_config.json").write_text("{}")
    transformers.GenerationConfig(eos_token_id=49).save_pretrained(tmp_path / "adapter")
    assert merged(tmp_path).generation_config.eos_token_id == 49


def save_classifier(folder, base, labels):
    base.save_pretrained(folder / "base")
    config = transformers.AutoConfig.from_pretrained(folder / "base")
    config.problem_type, config.num_labels = None, labels
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        folder / "base", config=config, ignore_mismatched_sizes=True
    )
    head = ["classification_head"] if hasattr(model, "classification_head") else None
    adapted = trained(model, task_type="SEQ_CLS", modules_to_save=head)
    adapted.save_pretrained(folder / "adapter")
    return adapted


def test_a_regression_head_replaces_a_classifiers(tmp_path):
    config = transformers.BertConfig(**SIZES, problem_type="single_label_classification")
    adapted = save_classifier(tmp_path, transformers.BertForSequenceClassification(config), 1)
    assert_close(logits(merged(tmp_path)), logits(adapted))


@pytest.mark.parametrize("make", [t5, bart])
def test_an_encoder_decoder_gets_its_classification_head(tmp_path, make):
    base = make()
    base.config.eos_token_id = 7
    adapted = save_classifier(tmp_path, base, 3)
    assert_close(logits(merged(tmp_path)), logits(adapted))


def test_a_pooler_that_nobody_saved_is_a_warning(tmp_path):
    save_classifier(tmp_path, bert(), 3)
    found = report("merge", tmp_path / "base", tmp_path / "adapter", "-o", tmp_path / "merged")
    assert "pooler" in found["warnings"][0]


def test_a_vit_is_merged_under_the_names_that_it_is_stored_by(tmp_path):
    config = transformers.ViTConfig(**SIZES, image_size=8, patch_size=4)
    adapted = save_pair(tmp_path, lambda: transformers.ViTForImageClassification(config), **ALL)
    pixels = torch.randn(1, 3, 8, 8)
    assert_close(merged(tmp_path)(pixels).logits, adapted(pixels).logits)
