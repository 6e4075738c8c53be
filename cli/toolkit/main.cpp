#include <malloc.h>
#include <sys/resource.h>

#include <csignal>
#include <cstdio>
#include <deque>
#include <new>
#include <span>
#include <string>

#include "ckpt/input_progress.h"
#include "ckpt/url.h"
#include "failure.h"
#include "hand_over.h"
#include "invocation.h"
#include "progress_display.h"

namespace {

constexpr int error_status = 2;

void prepare_process() {
  // A write past the file size limit should fail like any other, not kill the process.
  std::signal(SIGXFSZ, SIG_IGN);
  // Otherwise the limit rises, and lists that have grown leave their old blocks in the heap.
  ::mallopt(M_MMAP_THRESHOLD, 1 << 20);
  // A shard that stays open is read to its end even if another is renamed over it.
  if (rlimit files{}; ::getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &files);
  }
}

/// Swaps each URL for its concealed form, so that no message or report can show a secret.
void conceal_urls(std::span<char*> words) {
  static std::deque<std::string> kept;
  for (char*& word : words) {
    const std::string_view text = word;
    const std::size_t value = text.starts_with("--") ? text.find('=') + 1 : 0;
    if (ckpt::is_url(text.substr(value)))
      word =
          kept.emplace_back(std::string(text.substr(0, value)) + ckpt::concealed(text.substr(value)).string())
              .data();
  }
}

}  // namespace

int main(int argc, char** argv) {
  using namespace ckpt::cli;
  try {
    hand_over(argc, argv);
    prepare_process();
    conceal_urls({argv, argv + argc});
    const ckpt::InputProgress inputs(job_progress());
    const int status = run(argc, argv);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
      throw ckpt::Error("cannot write the report to standard output");
    return status;
  } catch (const ckpt::Cancelled&) {
    report_failure(ckpt::Error("interrupted; nothing was written"), argc, argv);
    resume_interruption();
  } catch (const ckpt::Error& error) {
    report_failure(error, argc, argv);
  } catch (const std::exception& error) {
    report_failure(ckpt::Error(error.what()), argc, argv);
  }
  return error_status;
}
