"""Reads any model's saved probabilities a piece at a time, and finds where they lie in the patient."""
