"""Labels that the models, taken together, give reason to doubt."""
