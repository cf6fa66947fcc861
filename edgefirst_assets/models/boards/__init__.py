"""Running a model elsewhere, through its `runner`."""
