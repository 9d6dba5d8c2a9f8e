"""The kinds of finding that deploys, doctor and the hosts report. A rule declares its own."""
