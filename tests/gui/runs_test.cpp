#include <QComboBox>
#include <QDialog>
#include <QPushButton>
#include <QSpinBox>
#include <QTableView>

#include "converters/pack.h"
#include "driver.h"
#include "runs/metric_curve.h"
#include "runs/run_treemap.h"
#include "support/text.h"

namespace ckpt::gui {

class RunsTest : public Driver {
  Q_OBJECT

  /// `runs/long` has the losses 3, 1, 2 and 4, and `runs/short` has two saves.
  std::filesystem::path write_runs() const {
    for (const auto& [run, losses] :
         {std::pair("runs/long", std::vector{3.0, 1.0, 2.0, 4.0}), {"runs/short", {2.0, 1.0}}}) {
      std::filesystem::create_directories(temporary(run));
      for (int epoch = 0; const double loss : losses) {
        const Dict moments = {{"exp_avg", ramp({64, 32}, 5)}, {"exp_avg_sq", ramp({64, 32}, 6)}};
        const Dict optimizer = {{"state", Dict{{0, moments}}},
                                {"param_groups", make_list({Dict{{"lr", 0.5}}})}};
        ++epoch;
        const Dict root = {{"model", Dict{{"fc.weight", ramp({64, 32}, static_cast<float>(epoch))}}},
                           {"optimizer", optimizer},
                           {"epoch", epoch},
                           {"val_loss", loss}};
        write_torch(root, temporary(run) / ("epoch_" + std::to_string(epoch) + ".pt"));
      }
    }
    return temporary("runs");
  }

  QStringList files_of(const char* run) const { return QDir(temporary(run)).entryList(QDir::Files); }

  void wait_for_outcome(const QString& start) {
    if (!QTest::qWaitFor([&] { return text_of("outcome").startsWith(start) && !window->is_busy(); }, 120'000))
      throw Error("the dialog says: " + text_of("outcome").toStdString());
  }

 private slots:
  void a_folder_of_runs_opens_on_its_largest_run() {
    open({write_runs()});
    QVERIFY(find("run_treemap")->isVisible());
    QVERIFY(text_of("runs_headline").contains("in 2 runs"));
    QCOMPARE(column_of(find<QTableView>("run_checkpoints")->model(), 2), (QStringList{"3", "1", "2", "4"}));
    QCOMPARE(find<MetricCurve>("metric_curve")->points().at(1).at, QPointF(2, 1));
  }

  void the_treemap_chooses_a_run_and_opens_a_checkpoint() {
    open({write_runs()});
    auto* treemap = find<RunTreemap>("run_treemap");
    treemap->grab();
    const std::filesystem::path checkpoint = temporary("runs/short/epoch_2.pt");
    const QPoint middle = treemap->tile_of(checkpoint).center().toPoint();
    QTest::mouseClick(treemap, Qt::LeftButton, {}, middle);
    settle();
    QCOMPARE(find<QTableView>("run_checkpoints")->model()->rowCount(), 2);
    QTest::mouseDClick(treemap, Qt::LeftButton, {}, middle);
    settle();
    QCOMPARE(window->workspace().paths(), Workspace::Paths{checkpoint});
    QVERIFY(find("overview")->isVisible());
    press("Alt+Left");
    settle();
    QVERIFY(treemap->isVisible());
    QCOMPARE(find<QTableView>("run_checkpoints")->model()->rowCount(), 2);
  }

  void a_run_is_packed_whole() {
    open({write_runs()});
    click("pack_run");
    click("export", window->findChild<QDialog*>());
    settle();
    unpack(temporary("runs/long.ckpack"), temporary("again"));
    QCOMPARE(files_of("again"), files_of("runs/long"));
    QVERIFY(bytes_of(temporary("again/epoch_3.pt")) == bytes_of(temporary("runs/long/epoch_3.pt")));
  }

  void cleaning_shows_its_plan_and_waits_for_the_button() {
    open({write_runs()});
    click("clean_run");
    wait_for_outcome("It cannot be cleaned");
    QVERIFY(text_of("clean_error").contains("whether a higher val_loss is better"));
    QVERIFY(!find("clean")->isEnabled());

    find<QComboBox>("direction")->setCurrentText("lower is better");
    wait_for_outcome("It would remove 2 of 4");
    const QAbstractItemModel* plan = find<QTableView>("plan")->model();
    QCOMPARE(column_of(plan, 0), (QStringList{"remove", "keep", "remove", "keep"}));

    find<QSpinBox>("keep_last")->setValue(2);
    QVERIFY2(!find("clean")->isEnabled(), "the old plan is no longer the one that was asked for");
    click("strips");
    wait_for_outcome("It would remove 1 and strip 2");
    QTest::keyClick(find("keep_last"), Qt::Key_Return);
    wait_for_outcome("It would remove 1 and strip 2");
    QCOMPARE(files_of("runs/long").size(), 4);

    click("clean");
    wait_for_outcome("It removed 1 and stripped 2");
    QCOMPARE(files_of("runs/long"), (QStringList{"epoch_2.pt", "epoch_3.pt", "epoch_4.pt"}));
    QCOMPARE(files_of("runs/short").size(), 2);
    QVERIFY(!find("clean")->isEnabled());
    click("close", window->findChild<QDialog*>());
    settle();
    QCOMPARE(column_of(find<QTableView>("run_checkpoints")->model(), 5),
             (QStringList{"0 B", "0 B", "16.0 KiB"}));
  }
};

const bool runs_test_enrolled = Driver::enrol<RunsTest>("RunsTest");

}  // namespace ckpt::gui

#include "runs_test.moc"
