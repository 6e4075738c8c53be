#include "support/shared_library.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include "ckpt/error.h"

namespace ckpt {

void SharedLibrary::load() {
  const std::lock_guard lock(mutex_);
  if (!handle_) handle_ = ::dlopen(soname_, RTLD_LAZY);
  if (handle_) return;
  const std::string cause = ::dlerror();
  handle_ = ::dlopen(built_with_, RTLD_LAZY);
  if (!handle_)
    throw Error(fmt::format("{} needs a library that cannot be loaded ({})", purpose_, cause),
                Hint{fmt::format("install the package that has {}", soname_)});
}

void* SharedLibrary::find(const char* symbol) {
  load();
  if (void* address = ::dlsym(handle_, symbol)) return address;
  throw Error(fmt::format("{} needs {} from {}, which lacks it", purpose_, symbol, soname_),
              Hint{"install the release that ckpt was built with"});
}

}  // namespace ckpt
