#include "hdf5/imports.h"

namespace ckpt::hdf5 {

constinit SharedLibrary libhdf5{CKPT_LIBRARY, "HDF5"};

}  // namespace ckpt::hdf5
