"""Analysis beyond the metrics: profiles, drift, frame picking, suspect labels and accuracy-drop diagnosis."""
