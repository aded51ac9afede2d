# Interpolated modified Kneser-Ney over the vocabulary's entries.
name: ngram
_target_: rnng.training.options.NGramOptions
order: 5
