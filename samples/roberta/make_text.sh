#!/usr/bin/env bash
# Writes messages to a shop into a folder: as plain text, as a table with topics, and as one with four replies.
set -euo pipefail

mkdir -p "${1:?usage: make_text.sh FOLDER}"
awk -v folder="$1" '
  # The same generator in every awk, unlike rand().
  function draw(bound) { state = state * 16807 % 2147483647; return state % bound }
  function pick(choices,    list) { return list[1 + draw(split(choices, list, "|"))] }

  function message(topic,    opening, thing) {
    opening = pick("hello ,|good morning ,|sorry , but|once again :")
    thing = pick("lamp|kettle|chair|radio|bicycle|coat")
    return opening " my " thing " " pick(complaints[topic])
  }

  function write_text(part, count,    topic) {
    while (count--) {
      topic = 1 + draw(4)
      print message(topic), ".", replies[topic] > (folder "/" part ".txt")
    }
  }

  function write_tables(part, count,    topics_file, replies_file, topic, answer, option, row) {
    topics_file = folder "/topics." part ".csv"
    replies_file = folder "/replies." part ".csv"
    print "message,topic" > topics_file
    print "message,a,b,c,d,answer" > replies_file
    while (count--) {
      topic = 1 + draw(4)
      row = "\"" message(topic) "\""
      print row "," topics[topic] > topics_file
      answer = draw(4)
      for (option = 0; option < 4; ++option) row = row "," replies[1 + (topic + 3 + option - answer) % 4]
      print row "," substr("ABCD", 1 + answer, 1) > replies_file
    }
  }

  BEGIN {
    state = 1
    split("late delivery|damage|billing|returns", topics, "|")
    complaints[1] = "has not arrived|is still on its way|was due last week"
    complaints[2] = "came in pieces|has a deep scratch|stopped working"
    complaints[3] = "was charged twice|cost more than agreed|is missing from the invoice"
    complaints[4] = "is the wrong colour|does not suit me|is too large"
    split("we will trace the parcel|we will repair it|we will correct the bill|we will take it back", replies, "|")
    write_text("train", 3000); write_text("valid", 100)
    write_tables("train", 600); write_tables("valid", 60); write_tables("test", 60)
  }'
