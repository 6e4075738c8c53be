#include "archive/libarchive.h"

namespace ckpt::compression {

constinit SharedLibrary libarchive{CKPT_LIBRARY, "a compressed file"};

}  // namespace ckpt::compression
