# True prefix probabilities of a PCFG.
name: exact
