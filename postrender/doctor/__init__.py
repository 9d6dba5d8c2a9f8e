"""`postrender doctor`: the only code that talks to a cluster. It reads, and changes nothing."""
