"""Channels that misperceive or forget words. Samples then carry their own guess at the text."""
