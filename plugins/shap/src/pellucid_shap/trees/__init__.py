"""Tree SHAP."""
