"""The models: the network, its training waves and decoding arena, PCFGs, and storage."""
