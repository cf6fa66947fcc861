"""Find labels that are probably wrong or missing, from the models' combined predictions."""
