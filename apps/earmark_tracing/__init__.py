"""Which stage of a synthesiser a detector relies on, and whether it can relearn."""
