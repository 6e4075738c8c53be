#pragma once

#include "converters/pack.h"
#include "invocation.h"

namespace ckpt::cli {

void print_text(const PackReport& report, const Invocation& invocation);
void print_text(const UnpackReport& report, const Invocation& invocation);

void print_json(const PackReport& report, const Invocation& invocation);
void print_json(const UnpackReport& report, const Invocation& invocation);

}  // namespace ckpt::cli
