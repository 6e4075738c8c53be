#!/usr/bin/env bash
# Writes prompts, and a little story for each, into a folder.
set -euo pipefail

mkdir -p "${1:?usage: make_text.sh FOLDER}"
awk -v folder="$1" '
  # The same generator in every awk, unlike rand().
  function pick(choices,    list, count) {
    count = split(choices, list, "|")
    state = state * 16807 % 2147483647
    return list[1 + state % count]
  }

  function write(part, count,    hero, place, thing) {
    while (count--) {
      hero = pick("fox|owl|queen|robot|sailor|witch|giant|mouse")
      place = pick("forest|castle|desert|harbour|cave|market")
      thing = pick("key|map|lamp|crown|book|drum")
      print hero, place, thing > (folder "/" part ".prompt")
      print pick("once|long ago|one winter"), "a", pick("brave|tired|very old"), hero, "went to the", place, ".",
        pick("it was dark .|rain fell all day .|nobody was there ."), "the", hero, pick("found|stole|was given"),
        "a", thing, "and", pick("ran home .|lived happily .|hid it well .") > (folder "/" part ".story")
    }
  }

  BEGIN { state = 1; write("train", 1500); write("valid", 100); write("test", 20) }'
