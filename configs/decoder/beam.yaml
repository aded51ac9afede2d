# Word-synchronous beam search.
name: beam
_target_: decoding.beam.Beam
k: 10                  # analyses carried from one token to the next, for every decoder
action_beam: null      # candidates kept in each round of actions; null: 10 k
fast_track: null       # SHIFTs finished in each round whatever their rank; null: k / 10, at least 1
threshold: null        # also drop the analyses that are more than so many bits below the best
