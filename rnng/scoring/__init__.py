"""A reader scores stimuli: the tables of words that every task starts from."""
