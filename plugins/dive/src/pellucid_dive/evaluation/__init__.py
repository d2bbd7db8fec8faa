"""The paper's measures of counterfactual images."""
