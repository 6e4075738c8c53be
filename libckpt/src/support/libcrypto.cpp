#include "support/libcrypto.h"

namespace ckpt {

constinit SharedLibrary libcrypto{CKPT_LIBRARY, "hashing or Base64"};

}  // namespace ckpt
