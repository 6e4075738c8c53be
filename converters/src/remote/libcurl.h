#pragma once

// All that ckpt uses of libcurl, which is loaded when the first URL is opened.

#include <curl/curl.h>

#include "support/shared_library.h"

// These macros only count their arguments.
#undef curl_easy_getinfo
#undef curl_easy_setopt

namespace ckpt::remote {

extern SharedLibrary libcurl;

CKPT_IMPORT(libcurl, curl_easy_cleanup);
CKPT_IMPORT(libcurl, curl_easy_getinfo);
CKPT_IMPORT(libcurl, curl_easy_init);
CKPT_IMPORT(libcurl, curl_easy_perform);
CKPT_IMPORT(libcurl, curl_easy_reset);
CKPT_IMPORT(libcurl, curl_easy_setopt);
CKPT_IMPORT(libcurl, curl_easy_strerror);
CKPT_IMPORT(libcurl, curl_free);
CKPT_IMPORT(libcurl, curl_global_init);
CKPT_IMPORT(libcurl, curl_slist_append);
CKPT_IMPORT(libcurl, curl_slist_free_all);
CKPT_IMPORT(libcurl, curl_url);
CKPT_IMPORT(libcurl, curl_url_cleanup);
CKPT_IMPORT(libcurl, curl_url_get);
CKPT_IMPORT(libcurl, curl_url_set);

}  // namespace ckpt::remote
