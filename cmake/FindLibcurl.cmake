ckpt_find_plain_library(Libcurl curl/curl.h curl)
