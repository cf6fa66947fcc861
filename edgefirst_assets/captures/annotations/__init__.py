"""From a format's labels to the annotation table: joining, checking and converting."""
