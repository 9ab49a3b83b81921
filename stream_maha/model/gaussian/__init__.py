"""Means, covariances and Mahalanobis distances."""
