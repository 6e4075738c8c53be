#pragma once

// The results of the commands that take whole runs, as text and as JSON.

#include "converters/runs.h"
#include "invocation.h"

namespace ckpt::cli {

void print_text(const DiskUsage& usage, const Invocation& invocation);
void print_text(const CleanPlan& plan, const Invocation& invocation);
void print_text(const Timeline& timeline, const Invocation& invocation);

void print_json(const DiskUsage& usage, const Invocation& invocation);
void print_json(const CleanPlan& plan, const Invocation& invocation);
void print_json(const Timeline& timeline, const Invocation& invocation);

}  // namespace ckpt::cli
