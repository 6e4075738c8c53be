#include <QAbstractItemModelTester>
#include <QComboBox>
#include <QHeaderView>
#include <QLineEdit>
#include <QSvgRenderer>
#include <QTreeView>

#include "charts/squarify.h"
#include "driver.h"
#include "explore/treemap.h"
#include "support/theme.h"

namespace ckpt::gui {

class ExploreTest : public Driver {
  Q_OBJECT

  void explore_sample() {
    tree_ = find<QTreeView>("tree");
    treemap_ = find<Treemap>("treemap");
    new QAbstractItemModelTester(tree_->model(), window.get());
    open({write_sample()});
    press("Ctrl+2");
  }

  NodeId node(const std::string& name) {
    const TensorTree& tree = window->workspace().current()->tree();
    for (NodeId id = 1; id < tree.size(); ++id) {
      if (tree.full_name(id) == name) return id;
    }
    throw Error("the tree has no " + name);
  }

  QStringList column_under(const std::string& name, int column) {
    return column_of(tree_->model(), column, static_cast<TreeModel*>(tree_->model())->index_of(node(name)));
  }

  NodeId selected() { return TreeModel::node_at(tree_->selectionModel()->selectedRows().value(0)); }
  QPoint middle_of(const std::string& name) { return treemap_->tile_of(node(name)).center(); }

  QTreeView* tree_ = nullptr;
  Treemap* treemap_ = nullptr;

 private slots:
  void the_tree_accounts_for_every_byte_and_marks_shared_tensors() {
    explore_sample();
    QCOMPARE(window->workspace().current()->tree()[TensorTree::root].bytes,
             std::filesystem::file_size(temporary("sample.pt")));
    QCOMPARE(column_of(tree_->model(), 0), (QStringList{"model", "optimizer", "(overhead)"}));
    QCOMPARE(column_under("model", 0),
             (QStringList{"layers", "embed.weight", "output.weight", "shared.weight"}));
    QCOMPARE(column_under("model", size_column), (QStringList{"10.2 KiB", "8.0 KiB", "8.0 KiB", "0 B"}));
    QCOMPARE(column_under("model", dtype_column), (QStringList{"mixed", "float32", "float32", "float32"}));
    QCOMPARE(column_under("model", note_column), (QStringList{"", "", "duplicate", "tied"}));
  }

  void a_click_in_the_treemap_selects_in_the_tree_and_shows_the_values() {
    explore_sample();
    tree_->collapseAll();
    QTest::mouseClick(treemap_, Qt::LeftButton, {}, middle_of("model/layers.10.fc.weight"));
    QCOMPARE(selected(), node("model/layers.10.fc.weight"));
    QVERIFY(tree_->viewport()->rect().contains(tree_->visualRect(tree_->currentIndex()).center()));
    settle();
    QCOMPARE(text_of("details_title"), "model/layers.10.fc.weight");
    QVERIFY(text_of("facts").contains("Shape|[48, 32]"));
    QVERIFY(text_of("statistics").contains("Range|3 to 1538|Mean|770.5"));
    QVERIFY(find("histogram")->isVisible());
    const QImage heat = find("heat_map")->grab().toImage();
    QCOMPARE(heat.pixelColor(0, 0), colours::ramp(0));
    QVERIFY(qGray(heat.pixel(0, heat.height() / 2)) > qGray(heat.pixel(0, 0)));
  }

  void the_treemap_zooms_and_comes_back_for_a_selection_outside() {
    explore_sample();
    QTest::mouseDClick(treemap_, Qt::LeftButton, {}, middle_of("model/embed.weight"));
    QCOMPARE(treemap_->top(), node("model"));
    QVERIFY(treemap_->tile_of(node("optimizer")).isEmpty());
    QVERIFY(window->select("optimizer/state/0/exp_avg"));
    QCOMPARE(treemap_->top(), TensorTree::root);
  }

  void the_treemap_works_from_the_keyboard() {
    explore_sample();
    for (const auto key : {Qt::Key_Down, Qt::Key_Down, Qt::Key_Right, Qt::Key_Return})
      QTest::keyClick(treemap_, key);
    QCOMPARE(selected(), node("model/embed.weight"));
    QCOMPARE(treemap_->top(), node("model"));
    QTest::keyClick(treemap_, Qt::Key_Backspace);
    QCOMPARE(treemap_->top(), TensorTree::root);
  }

  void the_treemap_is_coloured_by_dtype_or_by_section() {
    explore_sample();
    const auto colour_of = [&](const char* name) {
      return treemap_->grab().toImage().pixelColor(treemap_->tile_of(node(name)).bottomRight() -
                                                   QPoint(4, 4));
    };
    QCOMPARE(colour_of("model/embed.weight"), colours::blue);
    QCOMPARE(colour_of("optimizer/state.0.exp_avg"), colours::blue);
    QTest::keyClick(find("colouring"), Qt::Key_Down);
    QCOMPARE(colour_of("model/embed.weight").rgb(), colours::of_section(0).rgb());
    QCOMPARE(colour_of("optimizer/state.0.exp_avg").rgb(), colours::of_section(1).rgb());
  }

  void tiles_are_as_large_as_their_weights_and_do_not_overlap() {
    const std::vector<double> weights = {600, 600, 400, 300, 200, 200, 99, 1};
    const QRectF area(10, 20, 60, 40);
    const std::vector<QRectF> boxes = squarify(weights, area);
    QCOMPARE(boxes.size(), weights.size());
    for (std::size_t index = 0; index < boxes.size(); ++index) {
      QCOMPARE(boxes[index].width() * boxes[index].height(), weights[index]);
      const QRectF inside = boxes[index].adjusted(1e-9, 1e-9, -1e-9, -1e-9);
      QVERIFY(area.contains(inside));
      QCOMPARE(std::ranges::count_if(boxes, [&](const QRectF& box) { return box.intersects(inside); }), 1);
    }
    QCOMPARE(boxes[0].size(), QSizeF(30, 20));
  }

  void the_filter_narrows_the_tree_and_the_treemap_and_keeps_the_selection() {
    explore_sample();
    window->select("model/layers.2.fc.bias");
    press("Ctrl+F");
    auto* filter = qobject_cast<QLineEdit*>(QApplication::focusWidget());
    QTest::keyClicks(filter, "BIAS layers");
    settle();
    QCOMPARE(text_of("tally"), "2 of 9 tensors, 224 B");
    QCOMPARE(column_under("model", 0), QStringList{"layers"});
    QCOMPARE(selected(), node("model/layers.2.fc.bias"));
    QVERIFY(treemap_->tile_of(node("model/embed.weight")).isEmpty());
    filter->setText("duplicate");
    settle();
    QCOMPARE(column_under("model", 0), QStringList{"output.weight"});
    filter->setText("no such thing");
    settle();
    QCOMPARE(tree_->model()->rowCount(), 0);
    filter->clear();
    settle();
    QCOMPARE(text_of("tally"), "9 tensors");
  }

  void names_sort_by_their_numbers_and_the_selection_moves_along() {
    explore_sample();
    window->select("model/layers.2.fc.bias");
    QCOMPARE(column_under("model/layers", 0), (QStringList{"10.fc", "2.fc"}));
    tree_->sortByColumn(name_column, Qt::AscendingOrder);
    settle();
    QCOMPARE(column_under("model/layers", 0), (QStringList{"2.fc", "10.fc"}));
    QCOMPARE(selected(), node("model/layers.2.fc.bias"));
  }

  void sorting_and_filtering_happen_in_the_background_and_the_last_request_counts() {
    explore_sample();
    const QStringList before = column_under("model", 0);
    {
      const Holdup holdup;
      find<QLineEdit>("filter", find("explore"))->setText("bias");
      find<QLineEdit>("filter", find("explore"))->setText("[64,");
      tree_->sortByColumn(name_column, Qt::DescendingOrder);
      QApplication::processEvents();
      QCOMPARE(column_under("model", 0), before);
    }
    settle();
    QCOMPARE(column_under("model", 0), (QStringList{"shared.weight", "output.weight", "embed.weight"}));
    QVERIFY(window->select("model/layers.2.fc.bias"));
    settle();
    QCOMPARE(selected(), node("model/layers.2.fc.bias"));
  }

  void names_with_empty_parts_or_that_start_other_names_each_get_a_row() {
    Dict weights;
    for (const char* name : {"a", "a.", "a..b", "a.b", "a.b.c", "a-b", ".", ".a", "..", "ab"})
      weights.set(name, ramp({2}, 0));
    write_torch(weights, temporary("dots.pt"));
    open({temporary("dots.pt")});
    const Document& document = *window->workspace().current();
    QCOMPARE(document.tree()[TensorTree::root].tensor_count, 10U);
    for (NodeId id = 1; id < document.tree().size(); ++id) {
      if (const TensorRow* tensor = document.tree()[id].tensor)
        QCOMPARE(document.tree().full_name(id, 1), std::string(tensor->name));
    }
  }

  void reading_a_tensor_can_be_cancelled_and_a_file_cut_short_meanwhile_is_reported() {
    explore_sample();
    {
      const Holdup holdup;
      window->select("model/embed.weight");
      press("Esc");
    }
    settle();
    QVERIFY(text_of("details_message").startsWith("Cancelled"));
    std::filesystem::resize_file(temporary("sample.pt"), 100);
    window->select("model/layers.2.fc.weight");
    settle();
    QVERIFY(text_of("details_message").contains("sample.pt"));
    QVERIFY(!find("histogram")->isVisible());
  }

  void names_stay_readable_in_a_narrow_window() {
    explore_sample();
    QCOMPARE(tree_->header()->length(), tree_->viewport()->width());
    window->resize(900, 600);
    QTRY_VERIFY(tree_->header()->length() > tree_->viewport()->width());
    QVERIFY(tree_->columnWidth(0) > 150);
  }

  void a_chart_saves_as_png_and_as_svg() {
    explore_sample();
    const QPoint inside = treemap_->tile_of(node("model/embed.weight")).bottomRight() + QPoint(6, 6);
    treemap_->save(folder->filePath("map.png"));
    QCOMPARE(QImage(folder->filePath("map.png")).pixelColor(2 * inside), colours::blue);
    treemap_->save(folder->filePath("map.svg"));
    QVERIFY(QSvgRenderer(folder->filePath("map.svg")).isValid());
    QVERIFY(bytes_of(temporary("map.svg")).contains("embed.weight"));
    QVERIFY_THROWS_EXCEPTION(Error, treemap_->save(folder->filePath("map.gif")));
    QVERIFY_THROWS_EXCEPTION(Error, treemap_->save(folder->filePath("missing/map.png")));
  }
};

const bool explore_test_enrolled = Driver::enrol<ExploreTest>("ExploreTest");

}  // namespace ckpt::gui

#include "explore_test.moc"
