"""Conclusions about a release: its servers, certificates, permissions and lock-outs."""
