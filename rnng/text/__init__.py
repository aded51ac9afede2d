"""Trees and text: treebank reading, transition systems, tokenisation and vocabularies."""
