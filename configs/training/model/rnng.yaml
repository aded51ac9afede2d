# A recurrent neural network grammar.
name: rnng
_target_: rnng.training.options.NetworkOptions
strategy: null         # top_down, left_corner, or flat (an LSTM with no structure); null: top_down
embedding: null        # derived
hidden: null           # derived
layers: null           # derived
dropout: null          # on embeddings, between layers, in the composition and on the output; derived
init: null             # a model to go on from, whose strategy, sizes and vocabulary are then the defaults
