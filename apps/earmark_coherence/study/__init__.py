"""The study, with a module for each group of its report's sections."""
