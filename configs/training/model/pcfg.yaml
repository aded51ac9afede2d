# The treebank's own rules, by their relative frequencies.
name: pcfg
_target_: rnng.training.options.PCFGOptions
parents: false         # true: a phrase's rules depend on the label above it
