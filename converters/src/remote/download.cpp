#include "remote/download.h"

#include "ckpt/input_progress.h"
#include "remote/replies.h"
#include "scratch/spool.h"

namespace ckpt::remote {

Download download(Session& session, Request request) {
  constexpr std::uint64_t longest_unannounced = 1 << 20;
  std::shared_ptr<Spool> spool;
  Progress unwatched;
  Progress* progress = &unwatched;
  const auto start = [&](const Response& response) {
    spool.reset();
    const std::uint64_t limit = scratch_limit();
    const std::optional<std::uint64_t> size = parse_size(response.header("content-length"));
    check_scratch_limit(size.value_or(0), limit);
    spool = std::make_shared<Spool>(limit);
    if (!size || *size > longest_unannounced) progress = &InputProgress::current();
    progress->begin("downloading", size.value_or(0));
  };
  const auto keep = [&](std::string_view bytes) {
    spool->append(bytes);
    progress->advance(bytes.size());
  };
  Download result{session.send(request, {start, keep})};
  if (result.response.is_success()) result.body = spool;
  return result;
}

}  // namespace ckpt::remote
