"""Detectors on a fine-tuned XLS-R front end."""
