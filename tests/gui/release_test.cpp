#include <QComboBox>
#include <QDoubleSpinBox>
#include <fstream>
#include <random>

#include "charts/value_charts.h"
#include "converters/quantize.h"
#include "export_driver.h"

namespace ckpt::gui {

/// Merging, quantizing and dequantizing, and how quantized models are shown.
class ReleaseTest : public ExportDriver {
  Q_OBJECT

  static constexpr std::int64_t width = 256;
  static constexpr const char* matrix = "model.layers.0.self_attn.v_proj.weight";

  /// Uniform from -1 to 1.
  Tensor noise(const Shape& shape) {
    std::vector<float> values(ramp(shape, 0).element_count());
    for (float& value : values) value = static_cast<float>(random_() % 2001) / 1000 - 1;
    std::string bytes(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float));
    return make_tensor(DType::float32, shape, make_storage(std::move(bytes)));
  }

  static void write_weights(const Dict& weights, const std::filesystem::path& path) {
    std::filesystem::create_directories(path.parent_path());
    save(begin_rewrite({.root = weights}), path);
  }

  std::filesystem::path write_llama() {
    Dict weights = {{"model.embed_tokens.weight", noise({4, width})}, {"model.norm.weight", noise({width})}};
    for (const std::string name : {"input_layernorm", "post_attention_layernorm"})
      weights.set("model.layers.0." + name + ".weight", noise({width}));
    for (const std::string name :
         {"self_attn.q", "self_attn.k", "self_attn.v", "self_attn.o", "mlp.gate", "mlp.up", "mlp.down"})
      weights.set("model.layers.0." + name + "_proj.weight", noise({width, width}));
    write_weights(weights, temporary("llama/model.safetensors"));
    std::ofstream(temporary("llama/config.json")) << R"({
      "architectures": ["LlamaForCausalLM"], "model_type": "llama", "hidden_size": 256, "intermediate_size": 256,
      "num_hidden_layers": 1, "num_attention_heads": 4, "num_key_value_heads": 4, "vocab_size": 4,
      "max_position_embeddings": 64, "rms_norm_eps": 1e-5, "tie_word_embeddings": true})";
    std::ofstream(temporary("llama/tokenizer.json")) << R"({
      "normalizer": null, "post_processor": null,
      "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false, "use_regex": true},
      "decoder": {"type": "ByteLevel"}, "added_tokens": [],
      "model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2, "c": 3}, "merges": ["a b"]}})";
    return temporary("llama");
  }

  std::filesystem::path write_adapter() {
    const std::string module = "base_model.model.model.layers.0.self_attn.v_proj";
    write_weights(
        {{module + ".lora_A.weight", noise({2, width})}, {module + ".lora_B.weight", noise({width, 2})}},
        temporary("lora/adapter_model.safetensors"));
    std::ofstream(temporary("lora/adapter_config.json"))
        << R"({"peft_type": "LORA", "r": 2, "lora_alpha": 4, "target_modules": ["v_proj"]})";
    return temporary("lora");
  }

  void choose_adapter() {
    find<QLineEdit>("adapter")->setText(from_path(write_adapter()));
    find<QDoubleSpinBox>("scale")->setValue(0.5);
  }

  std::filesystem::path quantize_to(const QString& type) {
    choose_task(Task::quantize);
    find<QComboBox>("type")->setCurrentText(type);
    return export_both_ways();
  }

  std::mt19937 random_{1};  // NOLINT(bugprone-random-generator-seed): a failure must repeat

 private slots:
  void merging_needs_an_adapter_and_changes_only_its_weight() {
    begin_export(write_llama());
    choose_task(Task::merge);
    QVERIFY(!find("export", dialog())->isEnabled());
    choose_adapter();
    QCOMPARE(export_both_ways(), temporary("llama-merged"));
    click("compare_result");
    settle();
    QCOMPARE(window->workspace().comparison()->changed.size(), 1U);
    QCOMPARE(text_of("overlay_title"), matrix);
  }

  void an_adapter_is_merged_on_the_way_to_float16_or_to_gguf() {
    begin_export(write_llama());
    choose_adapter();
    find<QComboBox>("dtype")->setCurrentText("float16");
    export_both_ways();
    QVERIFY(text_of("command").endsWith("lora --adapter-scale 0.5"));
    choose_task(Task::convert);
    find<QComboBox>("format")->setCurrentText("gguf");
    QVERIFY(bytes_of(export_both_ways()).startsWith("GGUF"));
  }

  void what_is_quantized_shows_its_values_and_can_be_dequantized_data() {
    QTest::addColumn<QString>("type");
    for (const QuantizationType& type : quantization_types())
      QTest::newRow(type.name.c_str()) << shown(type.name);
  }

  void what_is_quantized_shows_its_values_and_can_be_dequantized() {
    QFETCH(const QString, type);
    begin_export(write_llama());
    QVERIFY(!find<QTabBar>("tasks")->isTabVisible(static_cast<int>(Task::dequantize)));
    const std::filesystem::path quantized = quantize_to(type);
    QVERIFY(text_of("export_notes").contains("The worst tensor is"));

    begin_export(quantized);
    QVERIFY(window->select(quantized.extension() == ".gguf" ? "blk.0.attn_v.weight" : matrix));
    settle();
    const QStringList facts = text_of("statistics").split('|');
    QCOMPARE(facts.value(1), "65,536, dequantized");
    // That of the uniform distribution, which codes without their scales would not have.
    QVERIFY2(std::abs(facts.value(7).toDouble() - 1 / std::sqrt(3.0)) < 0.02, qPrintable(facts.join(' ')));

    choose_task(Task::dequantize);
    open({export_both_ways()});
    QVERIFY(
        std::ranges::none_of(window->workspace().current()->file->tensors.rows(), &TensorRow::is_quantized));
  }

  void a_folder_is_compared_with_its_gguf_under_the_names_of_that() {
    begin_export(write_llama());
    quantize_to("q4_0");
    click("compare_result");
    settle();
    QVERIFY(text_of("compare_page").contains("compared as `convert --to gguf` would write it"));
    QVERIFY(text_of("overlay_title").startsWith("blk.0."));
    QVERIFY(!find<HistogramChart>("overlay")->outline().empty());
    const Comparison& comparison = *window->workspace().comparison();
    const double error = comparison.tensors[*comparison.most_moved].movement->rel_l2;
    QVERIFY2(error > 0.01 && error < 0.1, "that of 16 levels, with the rotary rows in one order");
  }

  void a_quantized_weight_is_laid_over_its_original_unless_it_was_kept() {
    begin_export(write_llama());
    find<QLineEdit>("keep")->setText("*mlp* *[qko]_proj*");
    quantize_to("int8");
    click("compare_result");
    settle();
    QCOMPARE(window->workspace().comparison()->changed.size(), 1U);
    QCOMPARE(text_of("overlay_title"), QString(matrix) + ", dequantized");
    const auto* overlay = find<HistogramChart>("overlay");
    QVERIFY(overlay->bars() != overlay->outline());
    QVERIFY2(std::ranges::max(overlay->bars()) < 2 * std::ranges::max(overlay->outline()) &&
                 std::ranges::min(overlay->outline()) > 0,
             "both spread over the same range");
  }
};

const bool release_test_enrolled = Driver::enrol<ReleaseTest>("ReleaseTest");

}  // namespace ckpt::gui

#include "release_test.moc"
