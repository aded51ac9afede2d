# Misperception, in proportion to exp(-cost × edit distance). Adds the column eis_bits.
name: edit
_target_: decoding.noise.edit.EditNoise
cost: 2.0
miss: 0.0              # probability that a short word is not perceived
insert: 0.0            # probability that a perceived word is a short one that was never there
neighbours: 32         # words considered for each perceived one
lexicon_size: 5000     # the model's most frequent words, which can be confused
