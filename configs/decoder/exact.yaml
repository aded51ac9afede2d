# True prefix probabilities of a PCFG.
name: exact
_target_: decoding.exact.Exact
