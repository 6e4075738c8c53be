#pragma once

// All that ckpt uses of libarchive, which is loaded by the first file of bzip2, xz or Zstandard.

#include <archive.h>

#include "support/shared_library.h"

namespace ckpt::compression {

extern SharedLibrary libarchive;

CKPT_IMPORT(libarchive, archive_error_string);
CKPT_IMPORT(libarchive, archive_read_data);
CKPT_IMPORT(libarchive, archive_read_free);
CKPT_IMPORT(libarchive, archive_read_new);
CKPT_IMPORT(libarchive, archive_read_next_header);
CKPT_IMPORT(libarchive, archive_read_open);
CKPT_IMPORT(libarchive, archive_read_support_filter_bzip2);
CKPT_IMPORT(libarchive, archive_read_support_filter_lzma);
CKPT_IMPORT(libarchive, archive_read_support_filter_xz);
CKPT_IMPORT(libarchive, archive_read_support_filter_zstd);
CKPT_IMPORT(libarchive, archive_read_support_format_raw);

}  // namespace ckpt::compression
