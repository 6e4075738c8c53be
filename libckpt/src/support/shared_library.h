#pragma once

// Libraries that most files do not need are not linked, and so cost nothing at start-up. To add one:
//   1. call ckpt_load_on_need() in CMake, for a source that defines `SharedLibrary name{CKPT_LIBRARY,
//   "..."}`;
//   2. in a header, CKPT_IMPORT each function and variable that is used.
// Code in that namespace then calls them as if they were linked.

#include <atomic>
#include <mutex>

namespace ckpt {

class SharedLibrary {
 public:
  /// It is looked for by its `soname` as a linked library would be, and then where the build found it.
  constexpr SharedLibrary(const char* soname, const char* built_with, const char* purpose)
      : soname_(soname), built_with_(built_with), purpose_(purpose) {}

  /// Throws, saying what it is needed for, if it is not installed. Any thread may call it.
  void load();
  void* find(const char* symbol);

 private:
  const char* soname_;
  const char* built_with_;
  const char* purpose_;
  std::mutex mutex_;
  void* handle_ = nullptr;
};

/// Stands for a function or variable of a SharedLibrary, which its first use loads.
template <typename Symbol>
class Imported {
 public:
  constexpr Imported(SharedLibrary& library, const char* name) : library_(library), name_(name) {}

  operator Symbol&() const {
    if (address_ == nullptr) address_ = library_.find(name_);
    return *reinterpret_cast<Symbol*>(address_.load());
  }

 private:
  SharedLibrary& library_;
  const char* name_;
  mutable std::atomic<void*> address_ = nullptr;
};

}  // namespace ckpt

#define CKPT_QUOTED(name) #name
/// Hides the library's own declaration of `name`, which may be a macro for a versioned one.
// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares the name
#define CKPT_IMPORT(library, name) \
  inline const ::ckpt::Imported<decltype(::name)> name(library, CKPT_QUOTED(name))
