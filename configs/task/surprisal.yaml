# @package _global_
# Surprisal and other predictors for each word.
defaults:
  - /options/reader
  - /options/files
  - /options/layout
  - /options/readings
  - _self_

task: surprisal
level: word            # token, or sentence
per_run: false         # a row for each run, and not their mean
end: false             # add a row </s> for each sentence's end
state: false           # add the parts of surprisal, and columns on the parser's memory
analyses: null         # a JSON Lines file for the analyses after each token
shard: null            # i/n: only the i-th of n parts of the input
word: null             # in a table with a row for each word, their column; the same rows come back
text: null             # the columns that name each word's story or sentence
position: null         # the column of positions in that text; null: rows are in reading order
first_position: null   # the position of a text's first word; null: as the table shows
