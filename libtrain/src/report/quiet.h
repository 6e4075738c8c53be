#pragma once

namespace ckpt::train {

/// While it is quiet, no message, status or output is printed. Of the ranks that train together, one speaks.
void set_quiet(bool quiet);

}  // namespace ckpt::train
