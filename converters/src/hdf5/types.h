#pragma once

#include <optional>

#include "ckpt/value.h"
#include "hdf5/library.h"
#include "model/numpy.h"

namespace ckpt::hdf5 {

/// The type that h5py would use, and an exact float type for bfloat16. What HDF5 has no notion of (float8,
/// quantized types) is stored as the integers that it consists of.
Handle make_type(DType dtype);

/// Null if no tensor has such elements.
std::optional<NumpyType> recognise(hid_t type);

/// An attribute as a number, a string or a flat list of them; one-byte integers come as bytes. Null for
/// others.
std::optional<Value> read_attribute(hid_t attribute);
/// False, writing nothing, for a value of any other kind.
bool write_attribute(hid_t owner, const std::string& name, const Value& value);

}  // namespace ckpt::hdf5
