# @package _global_
# Accuracy on SyntaxGym suites.
defaults:
  - /options/reader
  - _self_

task: syntaxgym
encoding: null         # for files that are not in UTF-8, UTF-16 or Windows-1252
