#include "checkpoints/save_folder_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "ckpt/error.h"

namespace ckpt::train {
namespace {

bool has_lost_its_name(int descriptor) {
  struct stat status{};
  return ::fstat(descriptor, &status) == 0 && status.st_nlink == 0;
}

}  // namespace

SaveFolderLock::SaveFolderLock(const std::filesystem::path& folder) : path_(folder / ".training.lock") {
  // An owner that was just leaving may have removed the file that we opened.
  do {
    if (descriptor_ >= 0) ::close(descriptor_);
    descriptor_ = ::open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (descriptor_ < 0) throw Error(path_, std::string("cannot create it: ") + std::strerror(errno));
    if (::flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      ::close(descriptor_);
      throw Error(folder, "another run is training into this folder",
                  Hint{"give each run its own --save-dir, or stop the other first"});
    }
  } while (has_lost_its_name(descriptor_));
}

SaveFolderLock::~SaveFolderLock() {
  ::unlink(path_.c_str());
  ::close(descriptor_);
}

}  // namespace ckpt::train
