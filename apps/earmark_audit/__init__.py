"""Where a detector breaks: shortcuts, benign processing, channels, time and vocoders."""
