ckpt_find_plain_library(PCRE2_8 pcre2.h pcre2-8)
