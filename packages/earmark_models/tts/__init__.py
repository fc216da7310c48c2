"""Synthesisers, vocoders and their discriminators."""
