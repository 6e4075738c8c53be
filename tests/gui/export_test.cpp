#include <QCheckBox>
#include <QClipboard>
#include <QComboBox>
#include <QLineEdit>
#include <QTabBar>
#include <fstream>

#include "charts/waterfall.h"
#include "driver.h"
#include "export/export_dialog.h"
#include "support/text.h"

namespace ckpt::gui {

namespace fs = std::filesystem;

class ExportTest : public Driver {
  Q_OBJECT

  ExportDialog* dialog() { return window->findChild<ExportDialog*>(); }
  QString headline() { return text_of("size", dialog()); }

  void begin_export(const fs::path& input, const char* button = "shrink") {
    open({input});
    click(button);
    find<QLineEdit>("output")->setText(from_path(temporary("it's small.pt")));
  }

  std::int64_t predicted_size() {
    if (!QTest::qWaitFor([&] { return !headline().startsWith("Working"); }, 120'000) ||
        !headline().startsWith("Will write"))
      throw Error("no prediction: " + text_of("export_error").toStdString());
    return find<Waterfall>("steps")->steps().back().to;
  }

  void export_now() {
    click("export", dialog());
    settle();
  }

  void choose_task(Task task) { find<QTabBar>("tasks")->setCurrentIndex(static_cast<int>(task)); }

  /// Exports, and returns the output, which the command on show must then write again byte for byte.
  fs::path export_both_ways() {
    const fs::path output = to_path(find<QLineEdit>("output")->text());
    predicted_size();
    export_now();
    if (!headline().startsWith("Wrote")) throw Error(text_of("export_error").toStdString());
    const QByteArray written = bytes_of(output);
    fs::remove_all(output);
    const Exit exit = shell(text_of("command"));
    if (exit.status != 0 || bytes_of(output) != written)
      throw Error("the command disagrees: " + (text_of("command") + '\n' + exit.errors).toStdString());
    return output;
  }

  QStringList files() {
    return QDir(folder->path()).entryList(QDir::AllEntries | QDir::Hidden | QDir::NoDotAndDotDot);
  }

 private slots:
  void the_bytes_are_those_of_the_command_shown_and_as_many_as_predicted_data() {
    QTest::addColumn<QString>("model");
    QTest::addColumn<QString>("button");
    QTest::addColumn<QString>("toggled");
    QTest::addColumn<QString>("dtype");
    QTest::addColumn<QString>("format");
    QTest::addColumn<QString>("flags");
    const auto row = [](const char* name, const std::array<QString, 6>& cells) {
      QTestData& data = QTest::newRow(name);
      for (const QString& cell : cells) data << cell;
    };
    row("everything", {"mt_finetuned_2021", "shrink", "", "", "", "shrink"});
    row("strip", {"mt_fp32", "fix_optimizer", "", "", "", "strip"});
    row("tie", {"mt_finetuned_2021", "fix_duplicates", "", "", "", "shrink --dtype keep --keep-optimizer"});
    row("bf16", {"mt_finetuned_2021", "shrink", "tie", "bfloat16", "", "shrink --dtype bf16 --no-tie"});
    row("keep EMA", {"mt_ema", "fix_ema", "drop_ema", "", "", "strip --keep-ema"});
    row("use EMA", {"mt_ema", "shrink", "use_ema", "float16", "", "shrink --dtype fp16 --use-ema"});
    row("resumable",
        {"mt_ema", "shrink", "drop_optimizer", "", "torch", "shrink --keep-optimizer --to torch"});
    row("hdf5", {"mt_fp32", "shrink", "", "", "hdf5", "shrink --to hdf5"});
    row("safetensors", {"mt_fp32", "shrink", "", "", "safetensors", "shrink --to safetensors"});
  }

  void the_bytes_are_those_of_the_command_shown_and_as_many_as_predicted() {
    QFETCH(const QString, model);
    QFETCH(const QString, button);
    QFETCH(const QString, toggled);
    QFETCH(const QString, dtype);
    QFETCH(const QString, format);
    QFETCH(const QString, flags);
    begin_export(fixture(qPrintable(model)), qPrintable(button));
    if (!toggled.isEmpty()) click(qPrintable(toggled));
    if (!dtype.isEmpty()) find<QComboBox>("dtype")->setCurrentText(dtype);
    if (!format.isEmpty()) find<QComboBox>("format")->setCurrentText(format);
    const std::int64_t predicted = predicted_size();
    const fs::path output = to_path(find<QLineEdit>("output")->text());
    QCOMPARE(output.extension().string(), format == "safetensors" ? ".safetensors"
                                          : format == "hdf5"      ? ".h5"
                                                                  : ".pt");
    click("copy");
    export_now();
    const QByteArray written = bytes_of(output);
    QCOMPARE(written.size(), predicted);

    const QString command = QApplication::clipboard()->text();
    QCOMPARE(command.section(' ', 1, 1) + command.section('\'', -1), flags);
    fs::remove(output);
    QCOMPARE(shell(command).status, 0);
    QVERIFY(bytes_of(output) == written);
  }

  void converting_changes_no_value() {
    begin_export(fixture("mt_fp32"));
    choose_task(Task::convert);
    find<QComboBox>("format")->setCurrentText("safetensors");
    QCOMPARE(export_both_ways(), temporary("checkpoint_last.converted.safetensors"));
    click("compare_result");
    settle();
    QVERIFY(!window->workspace().comparison()->most_moved);
  }

  void a_pack_is_written_against_a_base_opened_and_unpacked() {
    const fs::path input = write_sample("tuned.pt", 1);
    begin_export(input);
    choose_task(Task::pack);
    find<QLineEdit>("base")->setText(from_path(write_sample("base.pt")));
    const fs::path packed = export_both_ways();
    QCOMPARE(packed, temporary("tuned.ckpack"));
    delete dialog();

    begin_export(packed);
    QCOMPARE(text_of("file_size"), bytes_text(fs::file_size(input)));
    QCOMPARE(text_of("packed"), bytes_text(fs::file_size(packed)));
    QVERIFY(text_of("overview").contains("needs its base base.pt"));
    choose_task(Task::unpack);
    QVERIFY(bytes_of(export_both_ways()) == bytes_of(input));
  }

  void the_prediction_follows_the_choices_and_writes_nothing() {
    begin_export(write_sample());
    const std::int64_t smallest = predicted_size();
    click("drop_optimizer");
    QVERIFY(predicted_size() >= smallest + 2 * 64 * 32 * 4);
    QCOMPARE(files(), QStringList{"sample.pt"});
  }

  void a_cancelled_export_leaves_nothing_behind_and_can_be_tried_again() {
    begin_export(write_sample());
    {
      const Holdup holdup;
      click("export", dialog());
      QVERIFY(!find("output")->isEnabled());
      click("cancel", dialog());
    }
    settle();
    QCOMPARE(headline(), "Cancelled. Nothing was written.");
    QCOMPARE(files(), QStringList{"sample.pt"});
    export_now();
    QVERIFY(headline().startsWith("Wrote"));
    click("compare_result");
    settle();
    QCOMPARE(window->workspace().paths(),
             (Workspace::Paths{temporary("sample.pt"), temporary("it's small.pt")}));
  }

  void an_existing_file_is_replaced_only_with_consent() {
    std::ofstream(temporary("it's small.pt")) << "precious";
    begin_export(write_sample());
    const std::int64_t predicted = predicted_size();
    QVERIFY(!find("export", dialog())->isEnabled());
    QCOMPARE(bytes_of(temporary("it's small.pt")), "precious");
    click("replace");
    QVERIFY(text_of("command").endsWith(" --force"));
    export_now();
    QCOMPARE(bytes_of(temporary("it's small.pt")).size(), predicted);
  }

  void the_input_is_never_replaced() {
    const fs::path input = write_sample();
    const QByteArray original = bytes_of(input);
    begin_export(input);
    find<QLineEdit>("output")->setText(from_path(input));
    click("replace");
    export_now();
    QVERIFY(text_of("export_error").contains("it is the input"));
    QVERIFY(bytes_of(input) == original);
  }

  void damage_that_viewing_overlooks_stops_an_export() {
    const fs::path input = write_sample();
    std::fstream(input, std::ios::in | std::ios::out | std::ios::binary).seekp(5000) << "damage";
    begin_export(input);
    export_now();
    QVERIFY2(text_of("export_error").contains("sample.pt"), qPrintable(headline()));
    QCOMPARE(files(), QStringList{"sample.pt"});
  }
};

const bool export_test_enrolled = Driver::enrol<ExportTest>("ExportTest");

}  // namespace ckpt::gui

#include "export_test.moc"
