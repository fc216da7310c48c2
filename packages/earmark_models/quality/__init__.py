"""Measures of how good generated speech is."""
