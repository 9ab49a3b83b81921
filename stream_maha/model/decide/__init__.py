"""From distances to anomalies, explanations and incidents."""
