"""What knows about hardware: the choice of device and fast paths, matrix products and buffers."""
