"""How both methods train their networks."""
