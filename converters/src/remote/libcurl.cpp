#include "remote/libcurl.h"

namespace ckpt::remote {

constinit SharedLibrary libcurl{CKPT_LIBRARY, "a URL"};

}  // namespace ckpt::remote
