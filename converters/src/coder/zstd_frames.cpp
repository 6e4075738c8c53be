#include "coder/zstd_frames.h"

#include <zstd.h>

#include <memory>

#include "support/shared_library.h"

namespace ckpt::coder {
namespace {

constinit SharedLibrary libzstd{CKPT_LIBRARY, "a pack"};

// NOLINTBEGIN(readability-identifier-naming): the names are the library's
CKPT_IMPORT(libzstd, ZSTD_compressCCtx);
CKPT_IMPORT(libzstd, ZSTD_createCCtx);
CKPT_IMPORT(libzstd, ZSTD_createDCtx);
CKPT_IMPORT(libzstd, ZSTD_decompressDCtx);
CKPT_IMPORT(libzstd, ZSTD_findFrameCompressedSize);
CKPT_IMPORT(libzstd, ZSTD_freeCCtx);
CKPT_IMPORT(libzstd, ZSTD_freeDCtx);
// NOLINTEND(readability-identifier-naming)

struct FreeContext {
  void operator()(ZSTD_CCtx* context) const { ZSTD_freeCCtx(context); }
  void operator()(ZSTD_DCtx* context) const { ZSTD_freeDCtx(context); }
};

}  // namespace

void append_zstd(std::string& out, Bytes bytes, int level) {
  thread_local const std::unique_ptr<ZSTD_CCtx, FreeContext> context(ZSTD_createCCtx());
  if (!context) throw std::bad_alloc();
  const std::size_t start = out.size();
  const std::size_t room = ZSTD_COMPRESSBOUND(bytes.size());
  out.resize(start + room);
  const std::size_t size =
      ZSTD_compressCCtx(context.get(), &out[start], room, bytes.data(), bytes.size(), level);
  // With this much room, only memory can fail it.
  if (size > room) throw std::bad_alloc();
  out.resize(start + size);
}

void decode_zstd(Bytes frame, std::span<std::byte> out) {
  thread_local const std::unique_ptr<ZSTD_DCtx, FreeContext> context(ZSTD_createDCtx());
  if (!context) throw std::bad_alloc();
  // Some builds of libzstd would also take the formats from before RFC 8878.
  require(Fields(frame).fixed<std::uint32_t>() == ZSTD_MAGICNUMBER &&
              ZSTD_findFrameCompressedSize(frame.data(), frame.size()) == frame.size() &&
              ZSTD_decompressDCtx(context.get(), out.data(), out.size(), frame.data(), frame.size()) ==
                  out.size(),
          "a zstd frame does not decode");
}

}  // namespace ckpt::coder
