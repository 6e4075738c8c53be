#pragma once

#include <array>
#include <functional>

#include "container/output_files.h"

namespace ckpt {

inline constexpr auto safetensors_dtypes = std::to_array<std::pair<std::string_view, DType>>({
    {"F64", DType::float64},
    {"F32", DType::float32},
    {"F16", DType::float16},
    {"BF16", DType::bfloat16},
    {"F8_E4M3", DType::float8_e4m3fn},
    {"F8_E5M2", DType::float8_e5m2},
    {"F8_E8M0", DType::float8_e8m0fnu},
    {"F8_E4M3FNUZ", DType::float8_e4m3fnuz},
    {"F8_E5M2FNUZ", DType::float8_e5m2fnuz},
    {"F4", DType::float4_e2m1fn_x2},
    {"C64", DType::complex64},
    {"I64", DType::int64},
    {"I32", DType::int32},
    {"I16", DType::int16},
    {"I8", DType::int8},
    {"U64", DType::uint64},
    {"U32", DType::uint32},
    {"U16", DType::uint16},
    {"U8", DType::uint8},
    {"BOOL", DType::boolean},
});

/// A tied name is stored as the metadata entry `alias: name`, as the safetensors library's save_model does.
/// This entry lists those keys in JSON, so that they are not mistaken for other metadata.
inline constexpr std::string_view alias_list_key = "ckpt.aliases";

bool is_safetensors(const Candidate& candidate);
Checkpoint read_safetensors(const Candidate& candidate, const ReadOptions& options);
Checkpoint salvage_safetensors(const Candidate& candidate);

/// Says whether a tied name may be stored as an alias. If not, it gets a copy.
using AliasRule = std::function<bool(std::string_view)>;

/// `name` itself, or its shards: those of the index that the weights were read through, if there was one and
/// the job sets no size. By default any tied name may be an alias.
FileSet plan_safetensors(WriteJob& job, const std::string& name, const AliasRule& may_be_alias = {},
                         const Value& old_index = {});

/// An index of shards, with whatever else the old one said.
PlannedFile plan_index(const std::string& name, Dict weight_map, std::uint64_t total_size,
                       const Value& old_index);

std::uint64_t write_safetensors(WriteJob& job);

}  // namespace ckpt
