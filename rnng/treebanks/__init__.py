"""Trees: reading and cleaning treebanks, and the transition systems that build them."""
