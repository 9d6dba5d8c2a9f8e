"""The configuration file, and how it merges with flags and variables into Settings."""
