# @package _global_
# How well a reader's measures predict the times in `input`.
defaults:
  - /options/reader
  - /options/files
  - /options/layout
  - /options/design
  - /options/readings
  - /options/figure
  - _self_

task: reading_times
times:                 # the columns of that table
  ms: rt               # the response: a time, or any other measure
  missing: null        # values that mark no response; null: 0, if no value is negative
  word: word
  text: item           # the story or sentence that a word belongs to
  position: position   # of the word in that text; null: rows are in reading order
  first_position: null # of a text's first word; null: as the table shows
  sentence: null       # each row's whole text, which supplies the words that have no row
  participant: null    # gives each an intercept; null: a word's rows are averaged
  surprisal: null      # ready surprisals, in place of a model's
  frequency: null      # log frequencies; null: wordfreq's for the language
  language: en
predictors: surprisal_bits   # measures, or columns of your own, whose gain is reported
controls: null         # more of either, beside the baseline
baseline: [length, frequency, position]
lags: [0, 1, 2, 3]     # the word itself, and those before it
level: summary         # word: each observation's held-out log-likelihood
items: null            # stimuli whose effects are turned into predicted ms
human: null            # a table of human effects to put beside them
human_columns: [coef, ROI, mean]   # its label, its distance from the critical word, and its ms
