"""What the adapters of scikit-learn, the boosters and Spark share."""
