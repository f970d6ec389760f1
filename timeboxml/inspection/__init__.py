"""What is known of a fitted model: its score on new rows, intervals and explanations."""
