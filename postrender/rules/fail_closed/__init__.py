"""The two rules that make webhooks fail closed.

failure-policy sets a rendered `failurePolicy`. fail-on-error sets the flag of an operator that
registers its webhook at run time.
"""
