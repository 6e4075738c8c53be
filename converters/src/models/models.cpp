#include "models/models.h"

#include <fmt/format.h>

#include "ckpt/error.h"
#include "ckpt/fairseq.h"
#include "container/json_values.h"
#include "fairseq/groups.h"
#include "gguf/gguf.h"
#include "io/input_folder.h"
#include "layout/layout.h"
#include "models/generation.h"
#include "onnx_diff/alignment.h"
#include "rewrite/compact.h"
#include "rewrite/guard.h"
#include "support/limits.h"
#include "support/strings.h"

namespace ckpt {
namespace {

bool is_fairseq(const Checkpoint& checkpoint) { return detect_layout(checkpoint).name == "fairseq"; }

std::string model_type_of(const Checkpoint& checkpoint) {
  return std::string(checkpoint.source.metadata["config"]["model_type"].text().value_or(""));
}

void map_family(Mapping& mapping, const Family& family) {
  switch (family.structure) {
    case Structure::encoder: return map_encoder(mapping, family);
    case Structure::decoder: return map_decoder(mapping, family);
    case Structure::encoder_decoder: return map_encoder_decoder(mapping, family);
  }
}

/// For a folder without a tokenizer. Only GPT-2 and Marian number them otherwise than fairseq.
SpecialIds specials_in_config(const Value& config, const Family& family) {
  if (!is_one_of(family.model_type, {"gpt2", "marian"})) return fairseq_special_ids;
  const bool is_marian = family.model_type == "marian";
  SpecialIds ids{};
  ids.fill(Vocabulary::absent);
  const auto claim = [&](Special special, std::optional<std::int64_t> id) {
    if (id >= 0 && id < config["vocab_size"].integer() && std::ranges::count(ids, *id) == 0)
      ids.at(special) = static_cast<std::int32_t>(*id);
  };
  claim(eos_id, config["eos_token_id"].integer().value_or(is_marian ? 0 : 50256));
  claim(pad_id, config["pad_token_id"].integer());
  claim(bos_id, config["bos_token_id"].integer());
  if (is_marian) claim(unk_id, 1);
  return ids == SpecialIds{0, 1, 2, Vocabulary::absent} ? fairseq_special_ids : ids;
}

/// The files beside a model's weights, which may lie in a pack.
InputFolderPtr folder_of_model(const Source& source) {
  if (std::error_code ignored; is_directory(source.path, ignored)) return open_folder(source.path);
  std::map<std::string, StoragePtr> files;
  for (const FolderFile& file : source.folder) {
    if (file.contents) files.emplace(file.name, file.contents);
  }
  return folder_of_files(source.path, std::move(files));
}

void read_folder_text(Mapping& mapping, const Family& family, const InputFolder& folder) {
  mapping.specials.fill(specials_in_config(mapping.settings, family));
  try {
    if (std::optional<HuggingFaceText> found = read_huggingface_text(folder)) {
      mapping.specials = {found->text.source.huggingface_specials, found->text.target.huggingface_specials};
      mapping.text = std::move(found->text);
      mapping.languages = std::move(found->languages);
    }
  } catch (const Error& error) {
    mapping.warn("no_tokenizer", fmt::format("its tokenizer is left out: {}", error.what()));
  }
  if (const SpecialIds& ids = mapping.specials[1]; ids != fairseq_special_ids) {
    mapping.new_settings.set("huggingface_special_ids", make_list({ids.begin(), ids.end()}));
    mapping.note("Its symbols are renumbered, so that <s>, <pad>, </s> and <unk> come first.");
  }
}

Value generation_config_of(const Checkpoint& checkpoint) {
  const InputFolderPtr folder = folder_of_model(checkpoint.source);
  if (folder->kind_of("generation_config.json") != InputFolder::Kind::file)
    return checkpoint.source.metadata["config"];
  return read_json(*folder, "generation_config.json");
}

/// The least that fairseq loads: it wants a history and an extra_state even to evaluate.
Dict fairseq_root(Dict settings, const Value& model) {
  const Value history = Dict{{"criterion_name", "CrossEntropyCriterion"},
                             {"optimizer_name", "FairseqAdam"},
                             {"lr_scheduler_state", Dict()},
                             {"num_updates", 0}};
  const bool is_bart = Value(settings)["arch"].text()->ends_with("bart_large");
  Dict groups = fairseq_groups(std::move(settings));
  // BART reads the name of the task from its own settings, which it keeps only if they are a Namespace.
  if (is_bart) groups.set("model", make_namespace(*groups.find("model")->dict()));
  return {{"args", {}},
          {"cfg", std::move(groups)},
          {"model", model},
          {"optimizer_history", make_list({history})},
          {"extra_state", Dict()}};
}

/// An export keeps these in config.json, since no field there says which tokens training put around a
/// sentence.
constexpr std::string_view task_key = "fairseq_task";
constexpr std::array task_settings{"prepend_bos",     "add_bos_token",  "init_token", "separator_token",
                                   "source_lang",     "target_lang",    "langs",      "lang_tok_style",
                                   "encoder_langtok", "decoder_langtok"};

Dict describe_task(const Value& settings) {
  Dict task{{"task", settings["task"]}};
  for (const char* key : task_settings)
    if (!settings[key].is_none()) task.set(key, settings[key]);
  return task;
}

void restore_task(Mapping& mapping) {
  const Value task = mapping.settings[task_key];
  const std::string name(task["task"].text().value_or(""));
  if (!is_one_of(name, {"translation", "translation_from_pretrained_bart", "translation_multi_simple_epoch",
                        "language_modeling", "sentence_prediction"}))
    return;
  mapping.new_settings.set("own_task", name);
  for (const char* key : task_settings) mapping.new_settings.set(key, task[key]);
  if (const Value* defaults = mapping.new_settings.find("generation_defaults"))
    defaults->dict()->erase("start_token");
}

const Family& encoder_decoder_family(bool is_pre_norm, bool normalizes_embeddings) {
  return *std::ranges::find_if(families(), [&](const Family& family) {
    return family.structure == Structure::encoder_decoder &&
           family.positions != Positions::marian_sinusoids && family.is_pre_norm == is_pre_norm &&
           family.normalizes_embeddings == normalizes_embeddings;
  });
}

/// The family that comes nearest. Its mapping then names whatever does not fit.
const Family& choose_family(const Mapping& mapping) {
  const Value& settings = mapping.settings;
  switch (structure_of(mapping, "Hugging Face")) {
    case Structure::decoder: return *family_named("gpt2");
    case Structure::encoder: {
      const bool has_sentencepiece =
          settings["bpe"].text() == "sentencepiece" ||
          (mapping.text && mapping.text->source.tokenizer.subwords == Subwords::sentencepiece);
      const bool is_xlm = settings["huggingface_model_type"].text()
                              ? settings["huggingface_model_type"].text() == "xlm-roberta"
                              : has_sentencepiece || settings["task"].text() == "multilingual_masked_lm";
      return *family_named(is_xlm ? "xlm-roberta" : "roberta");
    }
    case Structure::encoder_decoder: break;
  }
  if (settings["arch"].text() == "marian") return *family_named("marian");
  return encoder_decoder_family(mapping.is_on("decoder_normalize_before"),
                                mapping.find("decoder.layernorm_embedding.weight") != nullptr);
}

FileContents tokenizer_files(Mapping& mapping, Framing framing) {
  if (!mapping.text) {
    mapping.warn(
        "no_tokenizer",
        "it holds no vocabulary, so the folder has no tokenizer, and transformers would make up an empty "
        "one; "
        "copy the model's tokenizer in, or put its dictionaries beside the checkpoint and convert again");
    return {};
  }
  const Value config = mapping.new_settings;
  const std::int64_t reserved = config["type_vocab_size"].is_none() ? 0 : 2;
  framing.source.max_length =
      config["max_position_embeddings"].integer().value_or(config["n_positions"].integer().value_or(0)) -
      reserved;
  HuggingFaceTokenizer tokenizer = huggingface_tokenizer(*mapping.text, framing.source);
  for (const std::string& warning : tokenizer.warnings)
    mapping.warn(warning_code(warning), warning_sentence(warning));
  return std::move(tokenizer.files);
}

}  // namespace

std::vector<std::string> model_types() {
  std::vector<std::string> types;
  for (const Family& family : families())
    if (family_named(family.model_type) == &family) types.emplace_back(family.model_type);
  return types;
}

Dict model_settings(const Value& root) {
  Dict settings = fairseq_settings(root);
  const Value task = Value(settings)["own_task"];
  if (task.text()) settings.set("task", task);
  if (task.text() == "sentence_prediction") settings.set("criterion", task);
  return settings;
}

void replace_root(Rewrite& draft, const Value& root) {
  const std::uint64_t before = data_size(draft.checkpoint.root).plain;
  draft.checkpoint.root = root;
  compact(root);
  draft.steps.push_back({"removed", growth(data_size(root).plain, before)});
}

Mapping start_export(Rewrite& draft, std::string_view target) {
  pass_guard(draft);
  if (!is_fairseq(draft.checkpoint) && model_type_of(draft.checkpoint).empty())
    throw Error(fmt::format("{} needs the model's settings, and this is neither a fairseq checkpoint nor a "
                            "folder with a config.json",
                            target),
                Hint{"open the model's folder, or write the weights alone with --to safetensors"});
  if (!is_fairseq(draft.checkpoint)) {
    const std::vector<std::string> notes = draft.notes;
    draft = to_fairseq(std::move(draft));
    draft.notes = notes;  // the others are about a file that is not written
  }
  Dict settings = model_settings(draft.checkpoint.root);
  // Where the groups of a cfg disagree, fairseq builds the model from its own.
  const Value own =
      draft.checkpoint.root["args"].is_none() ? plain(draft.checkpoint.root.at("cfg/model")) : Value();
  for (const auto& [key, value] : own.dict() ? own.dict()->entries : std::vector<Dict::Entry>()) {
    const bool is_stated = !value.is_none() && !value.text().value_or("").starts_with("${");
    if (is_stated && key.text() && !is_one_of(*key.text(), {"task", "criterion", "data"}))
      settings.set(*key.text(), value);
  }
  settings.set("label_names", find_label_names(settings));

  RewriteOptions options = strip_options();
  options.tie = true;
  Rewrite stripped = rewrite(draft.checkpoint, options);
  std::erase_if(stripped.steps,
                [](const Share& step) { return step.code == "compression"; });  // counted already
  draft.steps.insert(draft.steps.end(), stripped.steps.begin(), stripped.steps.end());
  draft.warnings.insert(draft.warnings.end(), stripped.warnings.begin(), stripped.warnings.end());
  std::swap(draft.checkpoint, stripped.checkpoint);

  Mapping mapping(draft, Direction::from_fairseq, std::move(settings));
  structure_of(mapping, target);
  find_text(mapping, draft.checkpoint);
  return mapping;
}

Structure structure_of(const Mapping& mapping, std::string_view target) {
  if (mapping.count_layers("encoder.sentence_encoder.layers.") > 0) return Structure::encoder;
  if (mapping.count_layers("encoder.layers.") > 0) return Structure::encoder_decoder;
  if (mapping.count_layers("decoder.layers.") > 0 && mapping.find("decoder.embed_tokens.weight"))
    return Structure::decoder;
  throw Error(
      fmt::format("its architecture, {}, has no mapping to {}; there are ones for the transformer, BART, "
                  "Marian, RoBERTa, "
                  "and transformer_lm without adaptive inputs",
                  repr(mapping.settings["arch"]), target));
}

FileContents map_to_huggingface(Rewrite& draft) {
  Mapping mapping = start_export(draft, "Hugging Face");
  const Family& family = choose_family(mapping);
  mapping.new_settings = {{"architectures", {}}, {"model_type", family.model_type}};
  map_family(mapping, family);
  replace_root(draft, mapping.finish(fmt::format("transformers' {}", family.title)));

  const Framing framing = framing_of(mapping.settings, mapping.text);
  const Dict generation = generation_from_fairseq(mapping, family, framing);
  // A language model whose prompts have nothing in front is as transformers expects it.
  if (family.structure != Structure::decoder || !framing.source.prefix.empty())
    mapping.new_settings.set(task_key, describe_task(mapping.settings));
  FileContents files = tokenizer_files(mapping, framing);
  if (family.structure != Structure::encoder && !mapping.new_settings.find("num_labels"))
    files["generation_config.json"] = to_json(generation, JsonStyle::indented);
  if (!framing.left_to_caller.empty())
    mapping.note(fmt::format("It has several directions, so give it {}.", framing.left_to_caller));
  mapping.note(fmt::format("It is a {} for transformers, without the training state.",
                           *Value(mapping.new_settings).at("architectures/0").text()));
  draft.checkpoint.source.metadata = Dict{{"config", std::move(mapping.new_settings)}};
  return files;
}

Rewrite to_huggingface(Rewrite draft) {
  map_to_huggingface(draft);
  return draft;
}

Rewrite to_fairseq(Rewrite draft) {
  pass_guard(draft);
  const std::string type = model_type_of(draft.checkpoint);
  if (type.empty())
    throw Error("--to fairseq takes a Hugging Face folder with its config.json", Hint{"open that folder"});
  const Value config = draft.checkpoint.source.metadata["config"];
  const bool is_fairseq_in_marian = type == "marian" &&
                                    config["decoder_start_token_id"].integer() == eos_id &&
                                    config["eos_token_id"].integer() == eos_id;
  const Family* family = is_fairseq_in_marian ? &encoder_decoder_family(false, false) : family_named(type);
  if (!family)
    throw Error(fmt::format("its model_type, {}, has no mapping to fairseq; there are ones for {}", type,
                            join(model_types(), ", ")));

  Mapping mapping(draft, Direction::to_fairseq, config);
  mapping.new_settings = {{"arch", family->fairseq_arch},
                          {"criterion", "cross_entropy"},
                          {"data", "."},
                          {"huggingface_model_type", type}};
  mapping.require(mapping.settings["auto_map"].is_none(), "its auto_map names code of its own");
  mapping.require(mapping.settings["quantization_config"].is_none(), "it has a quantization_config");
  mapping.require_setting("pruned_heads", Dict());
  mapping.require_setting("add_cross_attention", false);
  read_folder_text(mapping, *family, *folder_of_model(draft.checkpoint.source));
  map_family(mapping, *family);
  if (family->structure != Structure::encoder)
    generation_to_fairseq(mapping, *family, generation_config_of(draft.checkpoint));
  restore_task(mapping);

  const Value model =
      mapping.finish(family->structure == Structure::encoder ? "fairseq's RoBERTa" : "fairseq's transformer");
  Dict root = fairseq_root(std::move(mapping.new_settings), model);
  if (mapping.text) root.set(text_key, to_value(*mapping.text));
  replace_root(draft, std::move(root));
  draft.checkpoint.source.metadata = {};
  draft.checkpoint.source.folder.clear();
  return draft;
}

std::vector<std::string> align_layouts(Checkpoint& first, Checkpoint& second, bool quick,
                                       Progress& progress) {
  const bool first_is_onnx = first.source.format == "onnx";
  if (first_is_onnx != (second.source.format == "onnx"))
    return align_export(first_is_onnx ? first : second, first_is_onnx ? second : first, quick, progress);
  const bool first_is_folder = !model_type_of(first).empty();
  Checkpoint& folder = first_is_folder ? first : second;
  const Checkpoint& other = first_is_folder ? second : first;
  const bool is_to_gguf = is_gguf_model(other) && !model_type_of(folder).empty();
  if (!is_to_gguf && (!family_named(model_type_of(folder)) || !is_fairseq(other))) return {};
  const std::string name = folder.source.path.string();
  try {
    Rewrite mapped = is_to_gguf ? to_gguf({folder}) : to_fairseq({folder});
    folder = std::move(mapped.checkpoint);
    folder.source.folder.clear();
    mapped.warnings.insert(
        mapped.warnings.begin(),
        coded("comparison", fmt::format("it is compared as `convert --to {}` would write it",
                                        is_to_gguf ? "gguf" : "fairseq")));
    for (std::string& warning : mapped.warnings) warning = fmt::format("{}: {}", name, warning);
    return std::move(mapped.warnings);
  } catch (const Error& error) {
    return {coded("comparison",
                  fmt::format("{}: it is compared under its own names, as {}", name, error.cause()))};
  }
}

}  // namespace ckpt
