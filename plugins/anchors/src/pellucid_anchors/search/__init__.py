"""The search for a rule, and the test that confirms it."""
