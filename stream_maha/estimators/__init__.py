"""The river and scikit-learn faces of the model: translation only."""
