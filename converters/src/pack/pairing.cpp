#include "pack/pairing.h"

#include "diff/matching.h"

namespace ckpt::packs {
namespace {

/// One may have more rows than the other, as when a vocabulary has grown.
bool lie_alike(const Tensor& a, const Tensor& b) {
  if (!a.is_contiguous() || !b.is_contiguous()) return a.shape == b.shape && a.strides == b.strides;
  return a.element_count() == b.element_count() ||
         (!a.shape.empty() && !b.shape.empty() &&
          std::ranges::equal(std::span(a.shape).subspan(1), std::span(b.shape).subspan(1)));
}

}  // namespace

Counterparts find_counterparts(const OpenSave& before, const OpenSave& after, Progress& progress) {
  Counterparts counterparts;
  for (const Match& match : match_names(before.survey(), after.survey(), progress)) {
    if (!match.before || !match.after) continue;
    const std::optional<Segment> old_one = before.segment_of(*match.before);
    const std::optional<Segment> new_one = after.segment_of(*match.after);
    if (old_one && new_one && coder::can_convert(old_one->element, new_one->element) &&
        lie_alike(before.survey()[*match.before].tensor(), after.survey()[*match.after].tensor()))
      counterparts.try_emplace({new_one->file, new_one->offset}, *old_one);
  }
  return counterparts;
}

BaseSaves::BaseSaves(const Files& files, Progress& progress) : files_(files), progress_(progress) {
  const std::vector<Save> all = list_saves(files);
  for (const Save& save : all) {
    progress.advance(0);
    try {
      const OpenSave open(files, save, false, Progress::unwatched());
      if (open.survey().size() > 0) saves_.push_back({save, open.series()});
    } catch (const Error&) {
      if (all.size() == 1) throw;
    }
  }
  if (saves_.empty())
    throw Error(files.path / files.main, "it has no tensors, so it can be no base",
                Hint{"name a checkpoint"});
}

const OpenSave& BaseSaves::choose_for(const std::string& name, std::uint64_t series) {
  // Of equals the last, which is the newest of a run. A model's folder comes before the files around it.
  const auto rank = [&](const Known& known) {
    return std::tuple(known.series == series, known.save.name == name, known.save.name.empty(),
                      known.save.is_folder(), &known);
  };
  const Known* best = &*std::ranges::max_element(saves_, {}, rank);
  if (best != std::exchange(chosen_, best)) open_.emplace(files_, best->save, true, progress_);
  return *open_;
}

}  // namespace ckpt::packs
