"""Causal language models from Hugging Face, as baselines that build no trees."""
