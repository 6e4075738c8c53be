#!/usr/bin/env bash
# Writes the diary of a few travellers into a folder. Each line starts in the town where the last one ended.
set -euo pipefail

mkdir -p "${1:?usage: make_text.sh FOLDER}"
awk -v folder="$1" '
  # The same generator in every awk, unlike rand().
  function pick(choices,    list, count) {
    count = split(choices, list, "|")
    state = state * 16807 % 2147483647
    return list[1 + state % count]
  }

  function write(part, count,    from, who, means) {
    while (count--) {
      from = town
      town = pick("aden|bern|cork|doha|essen|faro|graz|hull|izmir|jena|kiel|lima|metz|nice|oslo|pisa")
      who = pick("we|they")
      means = pick("walked|rode|sailed|flew")
      print "from", from, who, means, "to", town, "." > (folder "/" part ".txt")
    }
  }

  BEGIN { state = 1; town = "aden"; write("train", 6000); write("valid", 200); write("test", 200) }'
