#include <QComboBox>
#include <QTableView>

#include "charts/value_charts.h"
#include "charts/waterfall.h"
#include "driver.h"
#include "support/text.h"

namespace ckpt::gui {

class CompareTest : public Driver {
  Q_OBJECT

  const std::filesystem::path before_ = fixture("mt_pretrained_half");
  const std::filesystem::path after_ = fixture("mt_finetuned_2021");

 private slots:
  void two_files_open_on_a_waterfall_from_one_size_to_the_other() {
    open({before_, after_});
    QVERIFY(find("waterfall")->isVisible());
    const auto& steps = find<Waterfall>("waterfall")->steps();
    QCOMPARE(steps.front().name, "mt_pretrained_half/checkpoint_last.pt");
    QCOMPARE(steps.front().to, QFileInfo(before_).size());
    QCOMPARE(steps.back().to, QFileInfo(after_).size());
    QStringList causes;
    for (std::size_t index = 1; index + 1 < steps.size(); ++index) {
      QCOMPARE(steps[index].from, steps[index - 1].to);
      causes << steps[index].name;
    }
    QCOMPARE(steps[steps.size() - 2].to, steps.back().to);
    QVERIFY(causes.contains("dtype") && causes.contains("duplicates"));
    QVERIFY(text_of("headline").contains("larger"));

    press("Ctrl+T");
    settle();
    QVERIFY(text_of("headline").contains("smaller"));
  }

  void only_changed_tensors_are_listed_until_the_rest_are_asked_for() {
    open({write_sample("a.pt"), write_sample("b.pt", 0.5)});
    auto* table = find<QTableView>("tensor_changes");
    QCOMPARE(column_of(table->model(), 0), QStringList{"model/layers.2.fc.weight"});
    QCOMPARE(column_of(table->model(), 4), QStringList{"0.5"});
    click("with_unchanged");
    settle();
    QCOMPARE(table->model()->rowCount(), 9);
    {
      const Holdup holdup;
      table->sortByColumn(4, Qt::DescendingOrder);
      QVERIFY2(column_of(table->model(), 0).front() == "model/embed.weight", "it sorts in the background");
    }
    settle();
    QCOMPARE(column_of(table->model(), 0).front(), "model/layers.2.fc.weight");
    const QImage layers = find("layers")->grab().toImage();
    int filled = 0;
    for (int y = 0; y < layers.height(); ++y)
      filled += layers.pixelColor(layers.width() * 2 / 3, y) == colours::green;
    QVERIFY2(filled > 5 && filled < 30, "one layer has a bar, and the others are frozen");
  }

  void the_histogram_before_lies_over_that_after_on_the_same_bins() {
    // 1 to 1024, and then 1025 to 2048.
    open({write_sample("a.pt"), write_sample("b.pt", 1024)});
    QCOMPARE(text_of("overlay_title"), "model/layers.2.fc.weight");
    QVERIFY(text_of("overlay_statistics").startsWith("Mean|512.5 → 153"));
    auto* overlay = find<HistogramChart>("overlay");
    HistogramChart::Counts lower_half(64);
    std::fill_n(lower_half.begin(), 32, 32);
    QCOMPARE(overlay->outline(), lower_half);
    QCOMPARE(overlay->bars(), HistogramChart::Counts(lower_half.rbegin(), lower_half.rend()));

    click("with_unchanged");
    settle();
    auto* table = find<QTableView>("tensor_changes");
    QCOMPARE(table->currentIndex().data().toString(), "model/layers.2.fc.weight");
    table->selectRow(0);
    settle();
    QCOMPARE(text_of("overlay_title"), "model/embed.weight");
    QCOMPARE(overlay->outline(), overlay->bars());
  }

  void a_tensor_that_one_side_lacks_has_one_histogram() {
    write_torch(Dict{{"old.weight", ramp({8}, 0)}}, temporary("a.pt"));
    write_torch(Dict{{"new.weight", ramp({9}, 0)}}, temporary("b.pt"));
    open({temporary("a.pt"), temporary("b.pt")});
    const auto* overlay = find<HistogramChart>("overlay");
    for (const int row : {0, 1}) {
      find<QTableView>("tensor_changes")->selectRow(row);
      settle();
      QCOMPARE(overlay->outline().empty(), text_of("overlay_title") == "new.weight");
      QCOMPARE(overlay->bars().empty(), text_of("overlay_title") == "old.weight");
    }
  }

  void changed_settings_stand_side_by_side() {
    for (const int epoch : {1, 2}) {
      const Dict root = {{"model", Dict{{"w", ramp({2}, 0)}}}, {"epoch", epoch}, {"seed", 7}};
      write_torch(root, temporary(epoch == 1 ? "a.pt" : "b.pt"));
    }
    open({temporary("a.pt"), temporary("b.pt")});
    const QAbstractItemModel* table = find<QTableView>("setting_changes")->model();
    QCOMPARE(column_of(table, 0) + column_of(table, 1) + column_of(table, 2),
             (QStringList{"epoch", "1", "2"}));
  }

  void a_file_dropped_on_the_compare_view_becomes_the_second() {
    open({before_});
    press("Ctrl+4");
    drop({after_});
    QCOMPARE(window->workspace().paths(), (Workspace::Paths{before_, after_}));
  }

  void the_other_views_show_the_chosen_one_of_the_two() {
    open({before_, after_});
    QCOMPARE(text_of("file_size"), bytes_text(std::filesystem::file_size(after_)));
    QTest::keyClick(find("chooser"), Qt::Key_Up);
    QCOMPARE(text_of("file_size"), bytes_text(std::filesystem::file_size(before_)));
  }

  void equal_files_are_called_the_same() {
    open({write_sample("a.pt"), write_sample("b.pt")});
    QCOMPARE(text_of("headline"), "b.pt is the same size as a.pt, and its contents are the same");
  }
};

const bool compare_test_enrolled = Driver::enrol<CompareTest>("CompareTest");

}  // namespace ckpt::gui

#include "compare_test.moc"
