#include "train/translator.h"

#include <fmt/format.h>

#include <mutex>

#include "ckpt/text.h"
#include "commands/generator.h"
#include "commands/invocation.h"

namespace ckpt::train {
namespace {

Host& default_host() {
  static Host host;
  return host;
}

}  // namespace

struct Translator::State {
  State(const Settings& settings, Host& caller) : host(caller), generator(settings) {}

  Host& host;
  Configured<Generator> generator;
  std::mutex turn;
};

Translator::Translator(const Settings& settings, Host& host) {
  serve(host, [&] {
    state_ = std::make_unique<State>(settings, host);
    state_->generator->load();
  });
}

Translator::Translator(const Settings& settings) : Translator(settings, default_host()) {}
Translator::Translator(Translator&&) noexcept = default;
Translator& Translator::operator=(Translator&&) noexcept = default;
Translator::~Translator() = default;

std::vector<std::vector<Translation>> Translator::translate(std::span<const std::string> lines) {
  for (std::size_t index = 0; index < lines.size(); ++index)
    if (valid_utf8(lines[index]) != lines[index]) throw Error(fmt::format("line {} is not UTF-8", index + 1));
  const std::scoped_lock lock(state_->turn);
  return serve(state_->host, [&] {
    std::vector<std::vector<Translation>> all;
    for (const Generation& generation : state_->generator->generate(lines))
      all.push_back(state_->generator->report().translations(generation));
    return all;
  });
}

}  // namespace ckpt::train
