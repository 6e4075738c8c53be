#!/usr/bin/env bash
# Writes two small English-German corpora into a folder: numbers in words, and prices.
set -euo pipefail

mkdir -p "${1:?usage: make_text.sh FOLDER}"
awk -v folder="$1" '
  # The same generator in every awk, unlike rand().
  function draw(bound) { state = state * 16807 % 2147483647; return state % bound }

  function english(n) {
    if (n >= 1000) return english(int(n / 1000)) " thousand" (n % 1000 ? " " english(n % 1000) : "")
    if (n >= 100) return en[int(n / 100)] " hundred" (n % 100 ? " " english(n % 100) : "")
    if (n >= 20) return en_tens[int(n / 10)] (n % 10 ? " " en[n % 10] : "")
    return en[n]
  }

  function german(n) {
    if (n >= 1000) return german(int(n / 1000)) " tausend" (n % 1000 ? " " german(n % 1000) : "")
    if (n >= 100) return de[int(n / 100)] " hundert" (n % 100 ? " " german(n % 100) : "")
    if (n >= 20) return (n % 10 ? de[n % 10] " und " : "") de_tens[int(n / 10)]
    return de[n]
  }

  function write(corpus, part, count,    stem, a, b) {
    stem = folder "/" corpus "." part
    while (count--) {
      a = 1 + draw(corpus == "numbers" ? 10 ^ (2 + draw(4)) : 999)
      b = 2 + draw(98)
      print (corpus == "numbers" ? english(a) : "that is " english(a) " euros " english(b) " cents") > (stem ".en")
      print (corpus == "numbers" ? german(a) : "das macht " german(a) " euro " german(b) " cent") > (stem ".de")
    }
  }

  BEGIN {
    state = 1
    split("one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen " \
          "sixteen seventeen eighteen nineteen", en)
    split("ein zwei drei vier fünf sechs sieben acht neun zehn elf zwölf dreizehn vierzehn fünfzehn " \
          "sechzehn siebzehn achtzehn neunzehn", de)
    split("ten twenty thirty forty fifty sixty seventy eighty ninety", en_tens)
    split("zehn zwanzig dreißig vierzig fünfzig sechzig siebzig achtzig neunzig", de_tens)
    write("numbers", "train", 8000); write("numbers", "valid", 200)
    write("prices", "train", 2000); write("prices", "valid", 200); write("prices", "test", 200)
  }'
