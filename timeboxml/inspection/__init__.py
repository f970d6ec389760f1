"""What is known of a fitted model: its score on new rows, its intervals and its reasons."""
