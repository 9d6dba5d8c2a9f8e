"""The configuration file, and its merge with flags and environment variables into Settings."""
