"""DiVE's search for counterfactual images."""
