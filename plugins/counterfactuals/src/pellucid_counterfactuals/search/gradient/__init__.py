"""The methods that follow a slope: Wachter's, CEM, pertinent positives and prototypes."""
