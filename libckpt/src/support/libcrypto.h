#pragma once

#include <openssl/evp.h>

#include "support/shared_library.h"

namespace ckpt {

extern SharedLibrary libcrypto;

// NOLINTBEGIN(readability-identifier-naming): the names are the library's
CKPT_IMPORT(libcrypto, EVP_DecodeBlock);
CKPT_IMPORT(libcrypto, EVP_DigestFinal_ex);
CKPT_IMPORT(libcrypto, EVP_DigestInit_ex);
CKPT_IMPORT(libcrypto, EVP_DigestUpdate);
CKPT_IMPORT(libcrypto, EVP_EncodeBlock);
CKPT_IMPORT(libcrypto, EVP_MD_CTX_free);
CKPT_IMPORT(libcrypto, EVP_MD_CTX_new);
CKPT_IMPORT(libcrypto, EVP_sha256);
// NOLINTEND(readability-identifier-naming)

}  // namespace ckpt
